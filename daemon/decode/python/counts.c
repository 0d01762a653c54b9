// SPDX-License-Identifier: MIT
#include "decode/python/counts.h"

struct python_entry *python_counts_entry(struct python_counts *counts, struct image *image,
					 struct symbol *symbol, int32_t group)
{
	const struct python_key key = { image, symbol, group };
	struct python_entry *entry;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, counts->entries, &key, sizeof(key), entry);
	if (!entry) {
		entry = xcalloc(1, sizeof(*entry));
		entry->key = key;
		image_get(image);
		HASH_ADD(hh, counts->entries, key, sizeof(key), entry);
	}
	return entry;
}

void python_counts_collect(struct python_counts *counts, const struct count_sink *sink)
{
	struct python_entry *entry = counts->entries;

	HASH_CLEAR(hh, counts->entries);
	for (struct python_entry *next; entry; entry = next) {
		const struct python_count count = { entry->key.image, entry->key.symbol,
						    (int32_t)entry->key.group, entry->cost };

		next = entry->hh.next;
		if (sink->python && (count.cost.instructions || count.cost.cycles))
			sink->python(sink->context, &count);
		image_put(entry->key.image);
		free(entry);
	}
}
