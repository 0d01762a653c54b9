# SPDX-License-Identifier: MIT
#
# Builds the programs of tests/programs/source for Arm.

SOURCES=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../programs/source")

# compile gcc|clang SOURCE OUTPUT [OPTION]...
compile() {
	local -a compiler=(aarch64-linux-gnu-gcc)

	case $1:$2 in
	gcc:*.cpp) compiler=(aarch64-linux-gnu-g++) ;;
	clang:*.c) compiler=(clang --target=aarch64-linux-gnu) ;;
	clang:*.cpp) compiler=(clang++ --target=aarch64-linux-gnu) ;;
	esac
	"${compiler[@]}" -O2 -g -o "$3" "$SOURCES/$2" "${@:4}"
}

# line_of SOURCE COMMENT: the number of the line that ends with that comment.
line_of() {
	grep -nF "/* $2 */" "$SOURCES/$1" | cut -d : -f 1
}

build_id() {
	readelf -n "$1" | sed -n 's/^ *Build ID: //p'
}

# slice_lengths NAME FILE: the sum over the slices of that name, in a timeline that protoc decoded.
slice_lengths() {
	awk -v wanted="\"$1\"" '
		$1 == "timestamp:" { time = $2 }
		$1 == "type:" { type = $2; name = "" }
		$1 == "name_iid:" { name = $2 }
		$1 == "track_uuid:" && type ~ /BEGIN/ { open[$2, ++depth[$2]] = name; total[name] -= time }
		$1 == "track_uuid:" && type ~ /END/ { total[open[$2, depth[$2]--]] += time }
		$1 == "iid:" { iid = $2 }
		$1 == "name:" && substr($0, index($0, "\"")) == wanted { found = iid }
		END { print total[found] }' "$2"
}
