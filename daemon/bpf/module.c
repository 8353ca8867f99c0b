#include "daemon/bpf/module.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "common/base/text.h"
#include "daemon/bpf/refusal.h"

#define LINKS_MAX 16

struct bpf_module {
	const char *name;
	struct bpf_object *object;
	struct bpf_link *links[LINKS_MAX];
	const struct bpf_program *linked[LINKS_MAX];
	size_t n_links;
};

int bpf_module_open(const struct bpf_image *image, const void *settings, size_t settings_bytes,
		    struct bpf_module **ret, struct error *err)
{
	_cleanup_(bpf_module_freep) struct bpf_module *module = calloc(1, sizeof(*module));
	if (!module)
		return error_no_memory(err);
	module->name = image->name;

	bpf_refusal_listen();
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = image->name);
	module->object = bpf_object__open_mem(image->bytes, image->size, &options);
	if (!module->object)
		return bpf_refusal(-errno, "opening", image->name, err);

	if (settings) {
		struct bpf_map *map = bpf_module_map(module, ".rodata.settings");
		int r = bpf_map__set_initial_value(map, settings, settings_bytes);
		if (r < 0)
			return error_set(err, r, "setting up the BPF program '%s'", image->name);
	}
	*ret = take_ptr(module);
	return 0;
}

void bpf_module_free(struct bpf_module *module)
{
	if (!module)
		return;
	bpf_module_detach(module);
	bpf_object__close(module->object);
	free(module);
}

struct bpf_map *bpf_module_map(const struct bpf_module *module, const char *name)
{
	struct bpf_map *map = bpf_object__find_map_by_name(module->object, name);
	assert(map);
	return map;
}

void bpf_module_skip(struct bpf_module *module, const char *function)
{
	struct bpf_program *program = bpf_object__find_program_by_name(module->object, function);
	assert(program);
	bpf_program__set_autoload(program, false);
}

int bpf_module_load(struct bpf_module *module, struct error *err)
{
	bpf_refusal_listen();
	int r = bpf_object__load(module->object);
	return r < 0 ? bpf_refusal(r, "loading", module->name, err) : 0;
}

int bpf_module_map_fd(const struct bpf_module *module, const char *name)
{
	return bpf_map__fd(bpf_module_map(module, name));
}

int bpf_module_attach(struct bpf_module *module, struct error *err)
{
	bpf_refusal_listen();
	for (struct bpf_program *program = bpf_object__next_program(module->object, NULL); program;
	     program = bpf_object__next_program(module->object, program)) {
		if (!bpf_program__autoload(program))
			continue;
		assert(module->n_links < LINKS_MAX);
		struct bpf_link *link = bpf_program__attach(program);
		if (!link) {
			int r = bpf_refusal(-errno, "attaching", module->name, err);
			bpf_module_detach(module);
			return r;
		}
		module->linked[module->n_links] = program;
		module->links[module->n_links++] = link;
	}
	return 0;
}

void bpf_module_detach(struct bpf_module *module)
{
	while (module->n_links > 0)
		bpf_link__destroy(module->links[--module->n_links]);
}
