// SPDX-License-Identifier: MIT
/*
 * One thread rewrites a function that another keeps calling, with the cache maintenance and
 * barriers that the architecture asks for. Prints how many versions ran after they had been
 * replaced, which a correct CPU never lets happen.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

#define A64_MOVZ_W0(n) (0x52800000 | (n) << 5)
#define A64_ADD_X1_1 0x91000421
#define A64_RET 0xd65f03c0

#define VERSIONS 20000
/* Long, so that an emulator is often in the middle of translating it. */
#define LENGTH 200

static uint32_t *code;
static atomic_uint published;

static void publish(unsigned int version)
{
	*(volatile uint32_t *)code = A64_MOVZ_W0(version);
	__builtin___clear_cache((char *)code, (char *)(code + 1));
	published = version;
}

static void *rewrite(void *unused)
{
	for (unsigned int version = 1; version <= VERSIONS; version++) {
		publish(version);
		for (volatile unsigned int pause = version * 7919 % 10000; pause;)
			pause--;
	}
	return unused;
}

int main(void)
{
	unsigned int version, last_stale = 0, stale = 0;
	pthread_t writer;

	code = mmap(NULL, (LENGTH + 1) * sizeof(*code), PROT_READ | PROT_WRITE | PROT_EXEC,
		    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (code == MAP_FAILED)
		return 1;
	for (int i = 1; i < LENGTH; i++)
		code[i] = A64_ADD_X1_1;
	code[LENGTH] = A64_RET;
	__builtin___clear_cache((char *)code, (char *)(code + LENGTH + 1));
	publish(0);
	if (pthread_create(&writer, NULL, rewrite, NULL))
		return 1;
	do {
		version = published;
#ifdef __aarch64__
		asm volatile("isb" ::: "memory");
#endif
		if (((unsigned int (*)(void))code)() < version && version != last_stale) {
			last_stale = version;
			stale++;
		}
	} while (version < VERSIONS);
	printf("%u\n", stale);
	return pthread_join(writer, NULL);
}
