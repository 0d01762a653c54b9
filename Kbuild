# SPDX-License-Identifier: GPL-2.0-only

obj-m := csmon.o

csmon-y := $(addprefix kmod/,bind.o capture.o clock.o cpu.o deaths.o device.o error.o \
	etr.o funnel.o gate.o guests.o hold.o links.o main.o messages.o netlink.o pace.o patches.o \
	plan.o pokes.o power.o probes.o proxy.o ring.o sched.o sink.o site.o slots.o stm.o \
	strobe.o sync_probe.o text.o topology.o tracer.o trbe.o wakeup.o)

ccflags-y := -I$(src)/include -include $(src)/kmod/compat.h
