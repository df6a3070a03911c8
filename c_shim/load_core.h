/*
 * Opens the Rust core, which lies beside the shim or one folder up. It is opened by hand because it
 * binds slurmctld's symbols at load, and the priority shim must also load in sshare.
 */
#include <dlfcn.h>

static const balanced_core_t *core;

static bool load_core(void)
{
	void *library = dlopen("libslurm_balanced.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	const balanced_core_t *(*entry)(void) = library ? dlsym(library, "balanced_core") : NULL;

	if (!entry) {
		error("%s: cannot load its core: %s", plugin_type, dlerror());
		return false;
	}
	core = entry();
	if (core->slurm_version != SLURM_VERSION_NUMBER) {
		error("%s: libslurm_balanced.so was built for another Slurm release", plugin_type);
		core = NULL;
	}
	return core;
}
