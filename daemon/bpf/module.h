/*
 * One of our CO-RE programs, embedded by the build: open it, adjust it, start it. A refusal names
 * the likely cause and its cure. For the control thread.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

/* The build defines NAME_bpf for each NAME.bpf.c; its user declares it. */
struct bpf_image {
	const char *name;
	const void *bytes;
	size_t size;
};

struct bpf_module;

/* `settings` becomes the program's BPF_SETTINGS, and is NULL if it has none. */
_must_check_ int bpf_module_open(const struct bpf_image *image, const void *settings,
				 size_t settings_bytes, struct bpf_module **ret, struct error *err);
/* Detaches the programs. */
void bpf_module_free(struct bpf_module *module);
DEFINE_CLEANUP(struct bpf_module *, bpf_module_free);

/* For libbpf's own calls, such as bpf_map__set_max_entries() before loading. */
struct bpf_map *bpf_module_map(const struct bpf_module *module, const char *name);

/* Before loading: leaves out the function with this name. */
void bpf_module_skip(struct bpf_module *module, const char *function);

/* Creates the maps, and has the kernel verify the programs. */
_must_check_ int bpf_module_load(struct bpf_module *module, struct error *err);
int bpf_module_map_fd(const struct bpf_module *module, const char *name);

/* Attaches the programs where their sections say, in the order of the source. */
_must_check_ int bpf_module_attach(struct bpf_module *module, struct error *err);
/* The maps stay, and it may be attached again. */
void bpf_module_detach(struct bpf_module *module);
