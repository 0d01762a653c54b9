#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What names find in the files of both compilers and both linkers. binutils says what is right.

GCC=(aarch64-linux-gnu-gcc -O2 -w -shared -fPIC -nostdlib)
CLANG=(clang --target=aarch64-linux-gnu -fuse-ld=lld -O2 -w -shared -fPIC -nostdlib)

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# addresses FILE PATTERN: of the symbols that match, in order.
addresses() {
	aarch64-linux-gnu-nm "$1" | awk -v pattern="^($2)\$" '$3 ~ pattern { sub(/^0+/, ""); print $1 }' |
		sort
}

# stubs_agree FILE TARGET...
stubs_agree() {
	local target stub

	for target in "${@:2}"; do
		stub=$(aarch64-linux-gnu-objdump -d "$1" |
			sed -n "s/^0*\([0-9a-f]*\) <$target@plt>:/\1/p")
		[ -n "$stub" ]
		[ "$(find-function "$1" "$target@plt" | cut -f 1)" = "$stub" ]
	done
}

@test "PLT stubs have their targets' names, with each linker, with BTI and in A32" {
	echo 'int one(), two(), three(); int f(void) { return one() + two() + three(); }' > a.c
	"${GCC[@]}" a.c -o bfd.so
	stubs_agree bfd.so one two three
	"${CLANG[@]}" a.c -o lld.so
	stubs_agree lld.so one two three
	echo 'int one() { return 1; } int two() { return 2; } int three() { return 3; }' > b.c
	"${GCC[@]}" b.c -o b.so
	aarch64-linux-gnu-gcc -O2 -w -nostdlib -no-pie -mbranch-protection=bti -Wl,-e,f a.c b.so -o bti
	aarch64-linux-gnu-objdump -d -j .plt bti | grep -c 'bti.c' | grep -qx 4
	stubs_agree bti one two three

	# lld gives an A32 PLT a header of 32 bytes, and 16 for each relocation.
	"${CLANG[@]}" --target=armv7a-linux-gnueabihf a.c -o arm.so
	stub=$((16#$(readelf -SW arm.so | sed -n 's/.* \.plt  *PROGBITS  *\([0-9a-f]*\).*/\1/p') + 16))
	for target in $(readelf -rW arm.so | awk '/JUMP_SLOT/ { print $5 }'); do
		[ "$(find-function arm.so "$target@plt" | cut -f 1)" = "$(printf %x $((stub + 16)))" ]
		stub=$((stub + 16))
	done
	[ "$target" = three ]
}

@test "an IFUNC finds its implementations in a stripped file, also through the GOT" {
	cat > a.c <<- 'END'
		extern int fast, other;
		static int slow_sum(int x) { return x + 1; }
		int fast_sum(int x) { return x * 3; }
		static int only(int x) { return x - 7; }
		int (*look_up(void))(int);
		static void *pick_sum(void) { return fast ? fast_sum : slow_sum; }
		static void *pick_time(void) { return look_up() ?: only; }
		int sum(int) __attribute__((ifunc("pick_sum")));
		int now(int) __attribute__((ifunc("pick_time")));
	END
	for compiler in "${GCC[*]}" "${CLANG[*]}"; do
		$compiler a.c -o a.so
		aarch64-linux-gnu-strip a.so -o stripped.so
		for file in a.so stripped.so; do
			diff <(find-function "$file" sum | cut -f 1,4 | tr -d '\t' | sort) \
				<(addresses a.so 'slow_sum|fast_sum')
			find-function "$file" now | grep -q 'now.resolver.unresolved$'
		done
	done
}

@test "code that two functions share is said to be shared" {
	cat > a.c <<- 'END'
		extern int fast;
		#define HIDDEN(name) __attribute__((visibility("hidden"))) void name(void)
		HIDDEN(move_a); HIDDEN(copy_a); HIDDEN(move_b); HIDDEN(copy_b);
		#define CODE(name, code) ".type " name ", %function\n" name ":\n" code "\n.size " name ", .-" name "\n"
		__asm__(".text\n" CODE("move_a", "cmp x0, x1") CODE("copy_a", "ret")
			CODE("move_b", "cmp x0, x1\nret") CODE("copy_b", "ret"));
		#define IFUNC(name, a, b) static void *pick_##name(void) { return fast ? a : b; } \
			void name(void) __attribute__((ifunc("pick_" #name)));
		IFUNC(move, move_a, move_b)
		IFUNC(copy, copy_a, copy_b)
		IFUNC(shift, move_b, move_a + 0)
	END
	"${GCC[@]}" -fno-ipa-icf a.c -o a.so
	run find-function a.so copy
	[[ ${lines[0]} == *$'copy_a\tit shares its code with '* && ${lines[1]} == *$'copy_b\t' ]]
	find-function a.so shift | grep -q 'shares its code with move,'

	echo 'namespace robot { int left(int x) { return x * 5; } int right(int x) { return x * 5; } }' > b.cpp
	"${CLANG[@]}" -fvisibility=protected -ffunction-sections -Wl,--icf=all b.cpp -o b.so
	find-function b.so left | grep -q 'shares its code with robot::right,'
	find-function b.so right | grep -q 'shares its code with robot::left,'
}

@test "a piece goes with the function of its own source file" {
	for name in a b; do
		cat > "$name.s" <<- END
			.file "$name.c"
			.type step, %function
			step: ret
			.size step, 4
			.section .text.unlikely, "ax"
			.type step.cold, %function
			step.cold: ret
			.size step.cold, 4
		END
	done
	for compiler in "${GCC[*]}" "${CLANG[*]}"; do
		$compiler a.s b.s -o a.so
		diff <(find-function a.so step | awk '$3 == "step.cold" { print $1, $2 }' | sort) \
			<(paste -d ' ' <(addresses a.so step.cold) <(addresses a.so step))
	done
}

@test "Clang's cold pieces and unique names are part of their function" {
	cat > a.c <<- 'END'
		__attribute__((cold, noreturn)) void die(const char *, ...);
		__attribute__((cold)) void note(const char *, ...);
		static int step(int x)
		{
			if (x < 0) {
				note("%d %d", x, x * x);
				note("%d", x / 7);
				die("%d", x % 11);
			}
			return x + 1;
		}
		int (*f)(int) = step;
	END
	"${CLANG[@]}" -funique-internal-linkage-names -mllvm -hot-cold-split a.c -o a.so
	[ "$(addresses a.so '.*step.*cold.*' | wc -l)" -eq 1 ]
	diff <(find-function a.so step | cut -f 1 | sort) <(addresses a.so '.*step.*')
	[ "$(find-function a.so step | cut -f 2 | uniq | wc -l)" -eq 1 ]
}
