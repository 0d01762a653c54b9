// SPDX-License-Identifier: MIT
#include "storage/jit/pack.h"

#include "util/limits.h"
#include "util/log.h"
#include "symbols/symbols.h"

/* An entry names a doubt by its number, a new image by this, and earlier images by those above. */
#define NEW_IMAGE 16

_Static_assert(JIT_DOUBTS <= NEW_IMAGE, "doubts are numbered below images");

struct packer {
	struct jit_pack *pack;
	bool only_public;
	struct packed_image {
		struct image *image;
		size_t number;
		UT_hash_handle hh;
	} * images;
};

static void pack_symbols(struct buffer *out, struct image *image)
{
	size_t count;
	const struct symbol *symbols = image_symbols(image, &count);

	buffer_add_uleb(out, image_size(image));
	buffer_add_uleb(out, count);
	for (const struct symbol *s = symbols; count--; s++) {
		const char *name = s->linkage_name ?: SYMBOL_UNKNOWN;

		buffer_add_uleb(out, s->start);
		buffer_add_uleb(out, s->end - s->start);
		buffer_add(out, name, strlen(name) + 1);
	}
}

static void pack_image(struct packer *packer, struct image *image)
{
	struct jit_pack *pack = packer->pack;
	struct packed_image *packed;

	HASH_FIND_PTR(packer->images, &image, packed);
	buffer_add_uleb(&pack->bytes, NEW_IMAGE + (packed ? packed->number : 0));
	if (packed)
		return;
	packed = xcalloc(1, sizeof(*packed));
	*packed = (struct packed_image){ image, HASH_COUNT(packer->images) + 1 };
	HASH_ADD_PTR(packer->images, image, packed);
	pack->readers = readers_common(pack->readers, image_readers(image));
	pack->has_public |= !image_readers(image).restricted;
	pack_symbols(&pack->bytes, image);
}

static enum jit_doubt doubt_of(const struct image *image)
{
	enum jit_doubt doubt = 0;

	while (doubt < JIT_PRIVATE && jit_doubt_image(doubt) != image)
		doubt++;
	return doubt;
}

static void pack_entry(struct packer *packer, const struct region *region)
{
	const struct mapping *m = &region->mapping;
	struct buffer *out = &packer->pack->bytes;
	size_t len = m->end - m->start;

	buffer_add_uleb(out, m->start % JIT_PAGE);
	buffer_add_uleb(out, len);
	buffer_add_uleb(out, region->life.from_ns);
	buffer_add_uleb(out, region->life.until_ns + 1);
	buffer_add_uleb(out, (uint32_t)region->maker);
	if (!image_is_jit(m->image) ||
	    (packer->only_public && image_readers(m->image).restricted)) {
		buffer_add_uleb(out, doubt_of(m->image));
		return;
	}
	pack_image(packer, m->image);
	buffer_add_uleb(out, m->offset);
	image_read(m->image, m->offset, memset(buffer_extend(out, len), 0, len), len);
}

void jit_pack(struct jit_code *code, uint64_t generation, bool only_public, struct jit_pack *pack)
{
	struct packer packer = { pack, only_public };
	struct packed_image *packed;

	*pack = (struct jit_pack){ 0 };
	pthread_mutex_lock(&code->lock);
	for (const struct jit_page *page = code->pages; page; page = page->hh.next) {
		if (page->used < generation)
			continue;
		buffer_add_uleb(&pack->bytes, page->address / JIT_PAGE);
		for (const struct map_table *t = page->layers; t < page->layers + JIT_LAYERS; t++) {
			buffer_add_uleb(&pack->bytes, t->count);
			for (size_t i = 0; i < t->count; i++)
				pack_entry(&packer, &t->entries[i].region);
		}
	}
	pthread_mutex_unlock(&code->lock);
	packed = packer.images;
	HASH_CLEAR(hh, packer.images);
	for (struct packed_image *next; packed; packed = next) {
		next = packed->hh.next;
		free(packed);
	}
}

struct unpacker {
	const uint8_t *at, *end;
	bool bad;
	struct readers readers;
	uint64_t *memory;
	struct jit_account *account;
	struct unpacked_image {
		struct image *image;
		uint8_t *bytes;
	} * images;
	size_t nr_images;
};

/* 0 once anything has been out of range. */
static uint64_t take_number(struct unpacker *in, uint64_t most)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; !in->bad && shift < 64 && in->at < in->end; shift += 7) {
		value |= (uint64_t)(*in->at & 0x7f) << shift;
		if (*in->at++ < 0x80) {
			in->bad = value > most;
			return in->bad ? 0 : value;
		}
	}
	in->bad = true;
	return 0;
}

static bool spend(struct unpacker *in, uint64_t bytes)
{
	*in->memory += bytes;
	in->bad |= *in->memory > LIMIT_UNPACKED;
	return !in->bad;
}

static void unpack_image(struct unpacker *in)
{
	uint64_t size = take_number(in, LIMIT_JIT_PIECE + MIB), count = take_number(in, size);
	struct unpacked_image *made;

	if (!spend(in, size + KIB + 2 * count * sizeof(struct symbol)))
		return;
	made = APPEND(in->images, in->nr_images);
	made->image = image_of_jit_code(in->account, size, &made->bytes);
	image_set_readers(made->image, in->readers);
	while (count-- && !in->bad) {
		uint64_t start = take_number(in, size), len = take_number(in, size - start);
		const uint8_t *nul = memchr(in->at, '\0',
					    MIN(in->end - in->at, LIMIT_JIT_NAME + 1));

		in->bad |= !nul || !len;
		if (in->bad)
			return;
		image_add_symbol(made->image, start, start + len, (const char *)in->at);
		in->at = nul + 1;
	}
}

static void unpack_code(struct unpacker *in, uint64_t number, struct mapping *mapping)
{
	size_t len = mapping->end - mapping->start;
	const struct unpacked_image *from;

	if (number == NEW_IMAGE)
		unpack_image(in);
	if (in->bad)
		return;
	from = &in->images[(number == NEW_IMAGE ? in->nr_images : number - NEW_IMAGE) - 1];
	mapping->image = from->image;
	mapping->offset = take_number(in, image_size(from->image));
	in->bad |= len > image_size(from->image) - mapping->offset ||
		   len > (size_t)(in->end - in->at);
	if (in->bad)
		return;
	memcpy(from->bytes + mapping->offset, in->at, len);
	in->at += len;
}

static void unpack_entry(struct unpacker *in, struct jit_page *page, enum jit_layer layer)
{
	struct region region = { 0 };
	struct mapping *m = &region.mapping;
	uint64_t number;

	m->offset = m->start = page->address + take_number(in, JIT_PAGE - 1);
	m->end = m->start + take_number(in, page->address + JIT_PAGE - m->start);
	region.life.from_ns = take_number(in, UINT64_MAX);
	region.life.until_ns = take_number(in, UINT64_MAX) - 1;
	region.maker = (int32_t)take_number(in, UINT32_MAX);
	number = take_number(in, NEW_IMAGE + in->nr_images);
	in->bad |= m->start == m->end || (number >= JIT_DOUBTS && number < NEW_IMAGE);
	if (number < JIT_DOUBTS)
		m->image = jit_doubt_image(number);
	else if (!in->bad)
		unpack_code(in, number, m);
	if (spend(in, 2 * sizeof(struct map_entry)))
		jit_page_add(page, layer, &region);
}

int jit_unpack(const uint8_t *bytes, size_t len, struct readers readers, uint64_t *memory,
	       struct jit_code *code)
{
	struct unpacker in = { bytes, bytes + len, .readers = readers, .memory = memory,
			       .account = code->account };

	while (in.at < in.end && spend(&in, sizeof(struct jit_page))) {
		struct jit_page *page =
			jit_code_page(code, take_number(&in, UINT64_MAX / JIT_PAGE - 1) * JIT_PAGE);

		for (enum jit_layer layer = 0; layer < JIT_LAYERS; layer++) {
			for (uint64_t count = take_number(&in, len); count && !in.bad; count--)
				unpack_entry(&in, page, layer);
		}
	}
	while (in.nr_images)
		image_put(in.images[--in.nr_images].image);
	free(in.images);
	if (*memory > LIMIT_UNPACKED)
		return fail(E2BIG, "its code passes the limit of %d GiB",
			    (int)(LIMIT_UNPACKED / GIB));
	return in.bad ? fail(EBADMSG, "its JIT code is malformed at byte %zu",
			     (size_t)(in.at - bytes)) :
			0;
}
