// SPDX-License-Identifier: MIT
/*
 * The CPUs' trace path on an N1SDP, with the IDs and ports that Arm's firmware gives it. QEMU's own
 * tables describe the rest of the machine, and call the CPUs C000 to C003.
 */

/* Moved into the window that holds the models. */
#define REGISTERS(address) \
	Name (_CRS, ResourceTemplate () { \
		QWordMemory (ResourceConsumer, PosDecode, MinFixed, MaxFixed, NonCacheable, \
			     ReadWrite, 0, 0x100##address##000, 0x100##address##fff, 0, 0x1000) \
	})
#define ID(hid, uid) Name (_HID, hid) Name (_UID, uid)

/* One graph, of the CoreSight kind, with @count links. */
#define LINKS(count, ...) \
	Name (_DSD, Package () { \
		ToUUID ("ab02a46b-74c7-45a2-bd68-f7d344ef2153"), \
		Package () { 0, 1, Package () { \
			1, ToUUID ("3ecbc8b6-1d0e-4fb3-8107-e627f805c6cd"), count, __VA_ARGS__ \
		} } \
	})
#define OUT(port, device, its_port) Package () { port, its_port, \_SB.device, 1 }
#define IN(port, device, its_port) Package () { port, its_port, \_SB.device, 0 }

#define ETM(n, address, funnel, port) \
	External (\_SB.C00##n, DeviceObj) \
	Scope (\_SB.C00##n) { \
		Device (ETM##n) { \
			ID("ARMHC500", n) \
			REGISTERS(address) \
			LINKS(1, OUT(0, funnel, port)) \
		} \
	}

DefinitionBlock ("", "SSDT", 2, "CSMON", "N1SDP", 1)
{
	ETM(0, 2040, SFN0, 0)
	ETM(1, 2140, SFN0, 1)
	ETM(2, 3040, SFN1, 0)
	ETM(3, 3140, SFN1, 1)

	Scope (\_SB) {
		Device (SFN0) {
			ID("ARMHC9FE", 0)
			LINKS(3, OUT(0, ETF0, 0), IN(0, C000.ETM0, 0), IN(1, C001.ETM1, 0))
		}

		Device (SFN1) {
			ID("ARMHC9FE", 1)
			LINKS(3, OUT(0, ETF1, 0), IN(0, C002.ETM2, 0), IN(1, C003.ETM3, 0))
		}

		Device (ETF0) {
			ID("ARMHC97C", 0)
			REGISTERS(0410)
			LINKS(2, OUT(0, FUN0, 0), IN(0, SFN0, 0))
		}

		Device (ETF1) {
			ID("ARMHC97C", 1)
			REGISTERS(0420)
			LINKS(2, OUT(0, FUN0, 1), IN(0, SFN1, 0))
		}

		Device (FUN0) {
			ID("ARMHC9FF", 0)
			REGISTERS(00b0)
			LINKS(3, OUT(0, FUN1, 0), IN(0, ETF0, 0), IN(1, ETF1, 0))
		}

		Device (FUN1) {
			ID("ARMHC9FF", 1)
			REGISTERS(00a0)
			LINKS(2, OUT(0, REP0, 0), IN(0, FUN0, 0))
		}

		Device (REP0) {
			ID("ARMHC98D", 0)
			REGISTERS(0110)
			LINKS(3, OUT(0, TPIU, 0), OUT(1, ETR0, 0), IN(0, FUN1, 0))
		}

		/* Its address is a guess. */
		Device (TPIU) {
			ID("ARMHC979", 0)
			REGISTERS(0130)
			LINKS(1, IN(0, REP0, 0))
		}

		Device (ETR0) {
			ID("ARMHC97C", 2)
			Name (_CCA, 0)
			REGISTERS(0120)
			LINKS(1, IN(0, REP0, 1))
		}
	}
}
