# SPDX-License-Identifier: GPL-2.0-or-later
arm_ss.add(files(
  'bus.c', 'clock.c', 'component.c', 'control.c', 'formatter.c', 'link.c', 'machine.c',
  'memory.c', 'power.c', 'smmu.c', 'socs.c', 'stm.c', 'tmc.c', 'tpiu.c',
  'unit/ete.c', 'unit/etm.c', 'unit/fifo.c', 'unit/filter.c', 'unit/follow.c', 'unit/packets.c',
  'unit/resources.c', 'unit/trbe.c'))
