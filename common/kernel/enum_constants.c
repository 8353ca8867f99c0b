#include "common/kernel/enum_constants.h"

#include <bpf/btf.h>
#include <limits.h>

#include "common/base/file.h"
#include "common/base/interner.h"
#include "common/base/text.h"

#define EVAL_MAP_MAX_BYTES (16 * MIB)
#define ERRNO_MAX 4095

struct constant {
	int64_t value;
	bool ambiguous;
};

/* The constants of eval_map, of the kernel proper or of one module. */
struct scope {
	char *module;
	bool loaded;
	struct interner names;
	struct constant *constants; /* by the name's id - 1 */
	size_t capacity;
};

struct enum_constants {
	int tracefs_fd;
	const char *btf_dir;
	struct btf *kernel_btf; /* the modules' BTF builds on it */
	struct scope eval_map, kernel, *modules;
	size_t n_modules, modules_capacity;
};

static void scope_deinit(struct scope *scope)
{
	free(scope->module);
	interner_deinit(&scope->names);
	free(scope->constants);
}

/* Without memory the constant stays unknown, which only costs a table its names. */
static void scope_add(struct scope *scope, const char *name, int64_t value)
{
	if (!name || !array_reserve(scope->constants, scope->capacity, scope->names.n_items + 1))
		return;

	bool is_new;
	const struct interned *item = interner_add(&scope->names, name, strlen(name), &is_new);
	if (!item)
		return;
	struct constant *constant = &scope->constants[item->id - 1];
	if (is_new)
		*constant = (struct constant){ .value = value };
	constant->ambiguous |= constant->value != value;
}

static const struct constant *scope_find(const struct scope *scope, const char *name)
{
	const struct interned *item = interner_find(&scope->names, name, strlen(name));
	return item ? &scope->constants[item->id - 1] : NULL;
}

/* Each line is "NAME VALUE (GROUP)". */
static void scope_load_eval_map(struct scope *scope, int tracefs_fd)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	scope->loaded = true;
	if (file_read(tracefs_fd, "eval_map", EVAL_MAP_MAX_BYTES, &text, NULL) < 0 ||
	    !*buffer_text(&text))
		return;

	for (char *rest = (char *)text.data; rest;) {
		char *line = strsep(&rest, "\n"), *name = strsep(&line, " "), *end = NULL;
		int64_t value = line ? strtoll(line, &end, 10) : 0;
		if (end != line)
			scope_add(scope, name, value);
	}
}

static void scope_add_btf(struct scope *scope, const struct btf *btf, uint32_t first_id)
{
	for (uint32_t id = first_id; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		for (unsigned i = 0; btf_is_enum(type) && i < btf_vlen(type); i++) {
			const struct btf_enum *item = btf_enum(type) + i;
			/* Older BTF does not say which enums are signed. */
			bool is_signed = btf_kflag(type) || item->val >= -ERRNO_MAX;
			scope_add(scope, btf__name_by_offset(btf, item->name_off),
				  is_signed ? (int64_t)item->val : (int64_t)(uint32_t)item->val);
		}
		for (unsigned i = 0; btf_is_enum64(type) && i < btf_vlen(type); i++) {
			const struct btf_enum64 *item = btf_enum64(type) + i;
			scope_add(scope, btf__name_by_offset(btf, item->name_off),
				  (int64_t)btf_enum64_value(item));
		}
	}
}

static struct btf *open_btf(const struct enum_constants *constants, const char *name)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", constants->btf_dir, name);
	return btf__parse_raw_split(path, constants->kernel_btf);
}

static void load_kernel(struct enum_constants *constants)
{
	constants->kernel.loaded = true;
	constants->kernel_btf = open_btf(constants, "vmlinux");
	if (!constants->kernel_btf)
		return;
	scope_add_btf(&constants->kernel, constants->kernel_btf, 1);

	_cleanup_(closedirp) DIR *dir = opendir(constants->btf_dir);
	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		if (entry->d_name[0] == '.' || text_equal(entry->d_name, "vmlinux"))
			continue;
		if (!array_reserve(constants->modules, constants->modules_capacity,
				   constants->n_modules + 1))
			return;
		char *module = strdup(entry->d_name);
		if (module)
			constants->modules[constants->n_modules++] =
				(struct scope){ .module = module };
	}
}

/* Searches the modules whose names start with `prefix`. They must agree. */
static const struct constant *find_in_modules(struct enum_constants *constants, const char *prefix,
					      const char *name)
{
	static const struct constant disputed = { .ambiguous = true };
	const struct constant *found = NULL;

	for (size_t i = 0; i < constants->n_modules; i++) {
		struct scope *scope = &constants->modules[i];
		if (!text_after(scope->module, prefix))
			continue;
		if (!scope->loaded) {
			struct btf *btf = open_btf(constants, scope->module);
			if (btf)
				scope_add_btf(scope, btf, btf__type_cnt(constants->kernel_btf));
			btf__free(btf);
			scope->loaded = true;
		}

		const struct constant *constant = scope_find(scope, name);
		if (constant && (constant->ambiguous || (found && found->value != constant->value)))
			return &disputed;
		found = constant ?: found;
	}
	return found;
}

bool enum_constants_find(struct enum_constants *constants, const char *group, const char *name,
			 int64_t *ret)
{
	if (!constants->eval_map.loaded)
		scope_load_eval_map(&constants->eval_map, constants->tracefs_fd);
	const struct constant *constant = scope_find(&constants->eval_map, name);

	if (!constant || constant->ambiguous) {
		if (!constants->kernel.loaded)
			load_kernel(constants);
		constant = find_in_modules(constants, group, name);
	}
	if (!constant)
		constant = scope_find(&constants->kernel, name);
	if (!constant)
		constant = find_in_modules(constants, "", name);

	if (!constant || constant->ambiguous)
		return false;
	*ret = constant->value;
	return true;
}

struct enum_constants *enum_constants_new(int tracefs_fd, const char *btf_dir)
{
	struct enum_constants *constants = calloc(1, sizeof(*constants));
	if (constants)
		*constants =
			(struct enum_constants){ .tracefs_fd = tracefs_fd, .btf_dir = btf_dir };
	return constants;
}

void enum_constants_free(struct enum_constants *constants)
{
	if (!constants)
		return;
	for (size_t i = 0; i < constants->n_modules; i++)
		scope_deinit(&constants->modules[i]);
	free(constants->modules);
	scope_deinit(&constants->kernel);
	scope_deinit(&constants->eval_map);
	btf__free(constants->kernel_btf);
	free(constants);
}
