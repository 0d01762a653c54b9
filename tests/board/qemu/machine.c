// SPDX-License-Identifier: GPL-2.0-or-later
/* "-device coresight,soc=NAME" builds an SoC's trace path on the "virt" machine. */
#include "qemu/osdep.h"

#include <libfdt.h>

#include "hw/arm/virt.h"
#include "hw/intc/arm_gic_common.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "qemu/guest-random.h"
#include "sysemu/device_tree.h"

#include "unit/unit.h"

#include "cpregs.h"

#define VIRT_NR_SPIS 256
#define TRBE_PPI 6
#define SMMU_SPI 170
#define MIDR_EL1 ENCODE_AA64_CP_REG(CP_REG_ARM64_SYSREG_CP, 0, 0, 3, 0, 0)

struct cs_machine {
	DeviceState parent;
	char *soc_name, *tap, *faults;
	bool static_links, fixed_clocks;

	const struct cs_soc *soc;
	struct cs_component *links[ARRAY_SIZE(((struct cs_soc *)NULL)->links)];
};

static bool is_coresight(const void *fdt, int node)
{
	const char *compatible;

	for (int i = 0; (compatible = fdt_stringlist_get(fdt, node, "compatible", i, NULL)); i++)
		if (g_str_has_prefix(compatible, "arm,coresight-"))
			return true;
	return false;
}

/* The tree gives the real SoC's addresses. A bus with one cell for them has "ranges" do this. */
static void move_into_window(void *fdt, int node)
{
	int len;
	fdt32_t *reg = fdt_getprop_w(fdt, node, "reg", &len);

	if (fdt_address_cells(fdt, fdt_parent_offset(fdt, node)) != 2)
		return;
	for (int i = 0; reg && i + 1 < len / 4; i += 4)
		stq_be_p(reg + i, ldq_be_p(reg + i) + CS_WINDOW);
}

static void add_seed(void *fdt, const char *name, size_t len)
{
	g_autofree void *seed = g_malloc(len);

	qemu_guest_getrandom_nofail(seed, len);
	qemu_fdt_setprop(fdt, "/chosen", name, seed, len);
}

/* What the boot loader does to the tree. */
static void prepare_tree(const struct arm_boot_info *info, void *fdt)
{
	for (int node = 0; node >= 0; node = fdt_next_node(fdt, node, NULL)) {
		if (is_coresight(fdt, node)) {
			move_into_window(fdt, node);
			cs_clocks_redirect(fdt, node);
		}
	}
	add_seed(fdt, "kaslr-seed", 8);
	add_seed(fdt, "rng-seed", 64);
}

static void wire(struct cs_machine *m, struct cs_component *from, unsigned int output,
		 struct cs_wire to)
{
	for (size_t i = 0; m->links[i]; i++)
		if (m->soc->links[i].base == to.to)
			cs_connect(from, output, m->links[i], to.port);
}

static struct cs_component *new_link(const struct cs_machine *m, const struct cs_link_spec *spec)
{
	if (spec->kind == CS_ETF || spec->kind == CS_ETR)
		return cs_tmc_new(spec, m->soc);
	if (spec->kind == CS_STM)
		return cs_stm_new(spec);
	if (spec->kind != CS_TPIU)
		return cs_link_new(spec, m->soc->soc600, m->static_links || spec->is_static);
	/* A static replicator could not shut it out. It comes last, so the list ends there. */
	return m->static_links ? NULL : cs_tpiu_new(spec, m->soc);
}

static void add_links(struct cs_machine *m)
{
	const struct cs_link_spec *specs = m->soc->links;

	for (size_t i = 0; specs[i].kind != CS_END; i++)
		m->links[i] = new_link(m, &specs[i]);
	for (size_t i = 0; m->links[i]; i++)
		for (unsigned int output = 0; output < CS_MAX_OUTPUTS; output++)
			wire(m, m->links[i], output, specs[i].output[output]);
}

static qemu_irq gic_input(unsigned int number)
{
	return qdev_get_gpio_in(VIRT_MACHINE(qdev_get_machine())->gic, number);
}

static void set_midr(ARMCPU *cpu, uint32_t midr)
{
	((ARMCPRegInfo *)get_arm_cp_reginfo(cpu->cp_regs, MIDR_EL1))->resetvalue = midr;
	cpu->midr = midr;
}

static bool add_core(struct cs_machine *m, unsigned int index, Error **errp)
{
	const struct cs_cpu_spec *spec = &m->soc->cpus[index];
	CPUState *cpu = qemu_get_cpu(index);
	g_autofree char *tap = NULL;
	struct cs_unit *u;

	if (cpu)
		set_midr(ARM_CPU(cpu), spec->core->midr);
	if (spec->core->arch == CS_NO_UNIT)
		return true;

	u = cs_unit_new(spec, index);
	u->honours_power_request = m->soc->honours_power_request;
	wire(m, &u->c, 0, spec->output);
	if (!cpu)
		return true;
	u->trbe_irq = gic_input(VIRT_NR_SPIS + index * GIC_INTERNAL + GIC_NR_SGIS + TRBE_PPI);
	if (!m->tap)
		return true;
	tap = g_strdup_printf("%s/cpu%u.bin", m->tap, index);
	u->tap = fopen(tap, "wb");
	if (!u->tap)
		error_setg_file_open(errp, errno, tap);
	return u->tap;
}

static void coresight_realize(DeviceState *device, Error **errp)
{
	struct cs_machine *m = container_of(device, struct cs_machine, parent);
	unsigned int cores = 0;

	m->soc = cs_find_soc(m->soc_name);
	if (!m->soc) {
		error_setg(errp, "no such SoC");
		return;
	}
	if (m->faults && !cs_parse_faults(m->faults, errp))
		return;
	cs_window_init();
	cs_control_init();
	cs_bus_init();
	cs_memory_init();
	if (!m->fixed_clocks)
		cs_clocks_init(m->soc);
	if (m->soc->smmu.base)
		cs_smmu_init(&m->soc->smmu, gic_input(SMMU_SPI));
	add_links(m);
	for (const struct cs_stub_spec *stub = m->soc->stubs; stub->base; stub++)
		cs_stub_init(stub);
	for (; cores < CS_MAX_CPUS && m->soc->cpus[cores].core; cores++)
		if (!add_core(m, cores, errp))
			return;
	if (qemu_get_cpu(cores))
		error_setg(errp, "%s has only %u CPUs", m->soc->name, cores);
	VIRT_MACHINE(qdev_get_machine())->bootinfo.modify_dtb = prepare_tree;
}

static Property coresight_properties[] = {
	DEFINE_PROP_STRING("soc", struct cs_machine, soc_name),
	DEFINE_PROP_STRING("tap", struct cs_machine, tap),
	DEFINE_PROP_STRING("faults", struct cs_machine, faults),
	DEFINE_PROP_BOOL("static-links", struct cs_machine, static_links, false),
	DEFINE_PROP_BOOL("fixed-clocks", struct cs_machine, fixed_clocks, false),
	DEFINE_PROP_END_OF_LIST(),
};

static void coresight_class_init(ObjectClass *class, void *data)
{
	DeviceClass *dc = DEVICE_CLASS(class);

	dc->desc = "CoreSight trace path";
	dc->realize = coresight_realize;
	dc->hotpluggable = false;
	device_class_set_props(dc, coresight_properties);
}

static const TypeInfo coresight_types[] = { {
	.name = "coresight",
	.parent = TYPE_DEVICE,
	.instance_size = sizeof(struct cs_machine),
	.class_init = coresight_class_init,
} };

DEFINE_TYPES(coresight_types)
