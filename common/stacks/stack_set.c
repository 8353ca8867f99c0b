#include "common/stacks/stack_set.h"

#include "common/base/text.h"

void stack_set_deinit(struct stack_set *set)
{
	interner_deinit(&set->texts);
	interner_deinit(&set->modules);
	interner_deinit(&set->frames);
	interner_deinit(&set->stacks);
	interner_deinit(&set->objects);
	set->failed = false;
}

size_t stack_set_size_bytes(const struct stack_set *set)
{
	return set->texts.size_bytes + set->modules.size_bytes + set->frames.size_bytes +
	       set->stacks.size_bytes + set->objects.size_bytes;
}

static uint32_t add(struct stack_set *set, struct interner *kind, const void *bytes, size_t size)
{
	const struct interned *item = set->failed ? NULL : interner_add(kind, bytes, size, NULL);
	set->failed = !item;
	return item ? item->id : 0;
}

uint32_t stack_set_add_text(struct stack_set *set, const char *text)
{
	return text_is_empty(text) ? 0 : add(set, &set->texts, text, strlen(text));
}

uint32_t stack_set_add_module(struct stack_set *set, const struct module *module, const char *path)
{
	uint8_t key[sizeof(*module) + MODULE_PATH_MAX_BYTES];
	size_t path_bytes = strnlen(path, MODULE_PATH_MAX_BYTES);
	memcpy(key, module, sizeof(*module));
	memcpy(key + sizeof(*module), path, path_bytes);
	return add(set, &set->modules, key, sizeof(*module) + path_bytes);
}

uint32_t stack_set_add_frame(struct stack_set *set, const struct frame *frame)
{
	return add(set, &set->frames, frame, sizeof(*frame));
}

uint32_t stack_set_add_cut_frame(struct stack_set *set)
{
	const struct module module = { .kind = MODULE_UNKNOWN };
	struct frame frame = { .module = stack_set_add_module(set, &module, STACK_CUT_NAME),
			       .name = stack_set_add_text(set, STACK_CUT_NAME) };
	return stack_set_add_frame(set, &frame);
}

uint32_t stack_set_add_stack(struct stack_set *set, const uint32_t *frames, size_t n_frames)
{
	assert(n_frames <= STACK_DEPTH_MAX);
	return n_frames ? add(set, &set->stacks, frames, n_frames * sizeof(*frames)) : 0;
}

uint32_t stack_set_add_object(struct stack_set *set, const struct wait_object *object)
{
	return object->kind ? add(set, &set->objects, object, sizeof(*object)) : 0;
}

uint32_t stack_set_copy_object(struct stack_set *set, const struct stack_set *from, uint32_t id)
{
	if (!id)
		return 0;
	struct wait_object object = *stack_set_object(from, id);
	array_foreach(text, object.texts)
		*text = stack_set_add_text(set, stack_set_text(from, *text));
	return stack_set_add_object(set, &object);
}

const char *module_name(const struct module *module)
{
	if (module->kind == MODULE_JIT)
		return MODULE_JIT_NAME;
	const char *slash = strrchr(module_path(module), '/');
	return slash && slash[1] ? slash + 1 : module_path(module);
}

static uint32_t copy_module(struct stack_set *set, const struct stack_set *from, uint32_t id)
{
	const struct interned *item = interner_get(&from->modules, id);
	return add(set, &set->modules, item->bytes, item->size);
}

static uint32_t copy_frame_into(struct stack_set *set, const struct stack_set *from,
				struct frame frame, uint32_t module)
{
	frame.module = module;
	frame.name = stack_set_add_text(set, stack_set_text(from, frame.name));
	frame.source = stack_set_add_text(set, stack_set_text(from, frame.source));
	return stack_set_add_frame(set, &frame);
}

uint32_t stack_set_copy_frame(struct stack_set *set, const struct stack_set *from, uint32_t id)
{
	const struct frame *frame = stack_set_frame(from, id);
	return copy_frame_into(set, from, *frame, copy_module(set, from, frame->module));
}

uint32_t *stack_set_merge(struct stack_set *set, const struct stack_set *from)
{
	_cleanup_free_ uint32_t *modules = calloc(from->modules.n_items + 1, sizeof(uint32_t));
	_cleanup_free_ uint32_t *frames = calloc(from->frames.n_items + 1, sizeof(uint32_t));
	_cleanup_free_ uint32_t *stacks = calloc(from->stacks.n_items + 1, sizeof(uint32_t));
	if (!modules || !frames || !stacks)
		return NULL;

	for (uint32_t id = 1; id <= from->modules.n_items; id++)
		modules[id] = copy_module(set, from, id);
	for (uint32_t id = 1; id <= from->frames.n_items; id++) {
		const struct frame *frame = stack_set_frame(from, id);
		frames[id] = copy_frame_into(set, from, *frame, modules[frame->module]);
	}
	for (uint32_t id = 1; id <= from->stacks.n_items; id++) {
		struct stack stack = stack_set_stack(from, id);
		uint32_t ours[STACK_DEPTH_MAX];
		for (size_t i = 0; i < stack.n_frames; i++)
			ours[i] = frames[stack.frames[i]];
		stacks[id] = stack_set_add_stack(set, ours, stack.n_frames);
	}
	return set->failed ? NULL : take_ptr(stacks);
}

static int compare_texts(const struct stack_set *set, uint32_t a, uint32_t b)
{
	return a && b ? strcmp(stack_set_text(set, a), stack_set_text(set, b)) : COMPARE(a, b);
}

static int compare_frames(const struct stack_set *set, const struct frame *a, const struct frame *b)
{
	if (a->module != b->module) {
		const struct module *in_a = stack_set_module(set, a->module);
		const struct module *in_b = stack_set_module(set, b->module);
		int order = strcmp(module_path(in_a), module_path(in_b));
		return order ? order : memcmp(in_a, in_b, sizeof(*in_a));
	}
	if (a->offset != b->offset)
		return COMPARE(a->offset, b->offset);
	if (a->name != b->name)
		return compare_texts(set, a->name, b->name);
	if (a->source != b->source)
		return compare_texts(set, a->source, b->source);
	return COMPARE(a->line, b->line) ?: a->inlined - b->inlined ?: a->lacks_symbol - b->lacks_symbol;
}

int stack_set_compare(const struct stack_set *set, uint32_t stack_a, uint32_t stack_b)
{
	struct stack a = stack_set_stack(set, stack_a), b = stack_set_stack(set, stack_b);
	for (size_t i = 0; i < MIN(a.n_frames, b.n_frames); i++)
		if (a.frames[i] != b.frames[i])
			return compare_frames(set, stack_set_frame(set, a.frames[i]),
					      stack_set_frame(set, b.frames[i]));
	return COMPARE(a.n_frames, b.n_frames);
}
