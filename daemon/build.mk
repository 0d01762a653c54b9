# SPDX-License-Identifier: MIT
# Every layer goes into one archive, from which each program takes what it needs.

LAYERS	:= util trace symbols process decode perf pipeline analysis storage capture output service
PACKAGES := capstone jansson libcap libdw libelf liblzma libnl-genl-3.0 libprotobuf-c \
	libsystemd libzstd ncursesw zlib
PROTOS	:= perfetto pprof

ifdef SYSROOT
TRIPLET	:= $(shell $(CC) -dumpmachine)
override PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLET)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
	pkg-config
TARGET_FLAGS := --sysroot=$(SYSROOT)
TARGET_LDFLAGS := $(foreach dir,$(SYSROOT)/usr/lib/$(TRIPLET) $(SYSROOT)/lib/$(TRIPLET), \
	-L$(dir) -Wl,-rpath-link,$(dir))
endif
PKG_CONFIG ?= pkg-config

ifdef SANITIZE
TARGET_FLAGS += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

# OpenCSD's own pkg-config file, where there is one, leaves out the C API.
ifdef OPENCSD
OPENCSD_CPPFLAGS := -isystem $(OPENCSD)/include
OPENCSD_LIBS := $(OPENCSD)/lib/libopencsd_c_api.a $(OPENCSD)/lib/libopencsd.a -lstdc++
else
OPENCSD_LIBS := -lopencsd_c_api -lopencsd
endif

# Both are expanded on first use: `make test` installs the libraries after reading this file.
PACKAGE_CFLAGS = $(eval PACKAGE_CFLAGS := \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(PACKAGES))))$(PACKAGE_CFLAGS)
PACKAGE_LIBS = $(eval PACKAGE_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES)))$(PACKAGE_LIBS)

WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Wshadow \
	-Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes -Wstrict-prototypes -Wvla -Wundef \
	$(if $(WERROR),-Werror)
ALL_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DCSMON_VERSION='"$(VERSION)"' \
	-Idaemon -Iinclude -I$(BUILD)/generated $(OPENCSD_CPPFLAGS) $(PACKAGE_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(TARGET_FLAGS) $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(TARGET_LDFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ \
	$(filter %.o,$^) $(filter %.a,$^) $(OPENCSD_LIBS) $(PACKAGE_LIBS) -lfdt -liberty -ldl -lm $(LDLIBS)

ifndef V
quiet = @printf '  %-5s %s\n' $1 $@;
endif

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $1))
LIBRARY := $(BUILD)/libcsmon.a

# Changes only when the flags do, so that a change of flags rebuilds everything.
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@flags='$(CC) $(ALL_CFLAGS) $(CPPFLAGS) $(OPENCSD) $(VERSION)'; \
		echo "$$flags" | cmp -s - $@ || echo "$$flags" > $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(call quiet,CC) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: daemon/output/%.proto
	@mkdir -p $(@D)
	$(call quiet,PROTO) protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(PROTOS:%=$(BUILD)/obj/daemon/output/%.o): $(PROTOS:%=$(BUILD)/generated/%.pb-c.h)

# The overlays are built into csmonctl, so that setup has them wherever it runs from.
$(BUILD)/generated/%.dtbo: dts/%.dtso dts/coresight.h dts/compile
	@mkdir -p $(@D)
	$(call quiet,DTC) dts/compile $< $@

$(BUILD)/generated/overlays.inc: $(patsubst dts/%.dtso,$(BUILD)/generated/%.dtbo,$(wildcard dts/*.dtso))
	$(call quiet,GEN) for file in $^; do \
		echo "{ \"$$(basename $$file .dtbo)\", (const unsigned char[]){"; \
		od -An -v -tu1 $$file | sed 's/[0-9]\+/&,/g'; \
		echo "}, $$(wc -c < $$file) },"; \
	done > $@

$(BUILD)/obj/daemon/csmonctl/setup/tree.o $(BUILD)/tidy/daemon/csmonctl/setup/tree.c.ok: \
	$(BUILD)/generated/overlays.inc

$(LIBRARY): $(call objects,$(LAYERS:%=daemon/%/*.c) $(LAYERS:%=daemon/%/*/*.c)) \
	$(PROTOS:%=$(BUILD)/obj/$(BUILD)/generated/%.pb-c.o)
	$(call quiet,AR) rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/csmond: $(call objects,daemon/csmond/*.c) $(LIBRARY)
	$(call quiet,LINK) $(LINK)

$(BUILD)/csmonctl: $(call objects,daemon/csmonctl/*.c daemon/csmonctl/*/*.c) $(LIBRARY)
	$(call quiet,LINK) $(LINK)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

FORCE:
.PHONY: FORCE
