/*
 * Interned stacks. A stack is a run of frames, outermost first; a frame is a place in a module; a
 * module is a mapped piece of a binary, with what is needed to recognise that binary later.
 * Each has a number from 1, and 0 stands for none. Zero-initialise a set to start. After a failed
 * allocation it gives 0 and stays `failed`, so one check covers a run of additions.
 */
#pragma once

#include "common/base/interner.h"
#include "common/elf/build_id.h"
#include "common/stacks/wait_object.h"

/* With inlined frames. */
#define STACK_DEPTH_MAX 2048
/* The name of the frame that stands where a limit has cut frames off. */
#define STACK_CUT_NAME "[truncated]"
#define MODULE_JIT_NAME "[jit]"
#define MODULE_PATH_MAX_BYTES 4096

/* The numbers of these enums are part of the file format. */
enum module_kind {
	MODULE_FILE = 0,
	MODULE_KERNEL = 1,
	MODULE_VDSO = 2,
	MODULE_JIT = 3,
	MODULE_UNKNOWN = 4,
};

enum waker_kind {
	WAKER_NONE = 0, /* a sample, not a wait */
	WAKER_TASK = 1,
	WAKER_INTERRUPT = 2,
	WAKER_PENDING = 3, /* still waiting when the recording ended */
	WAKER_UNKNOWN = 4, /* a task, or an interrupt that came upon it */
};

/* Where the waker's code ran. A send over loopback is WAKER_TASK in WAKER_IN_SOFTIRQ. */
enum waker_context {
	WAKER_IN_UNKNOWN = 0,
	WAKER_IN_TASK = 1,
	WAKER_IN_SOFTIRQ = 2,
	WAKER_IN_HARDIRQ = 3,
};

enum sleep_state {
	SLEEP_UNKNOWN = 0,
	SLEEP_INTERRUPTIBLE = 1, /* S */
	SLEEP_UNINTERRUPTIBLE = 2, /* D */
	SLEEP_STOPPED = 3, /* T */
	SLEEP_TRACED = 4, /* t */
	SLEEP_RT_LOCK = 5, /* on a spinlock of PREEMPT_RT */
	SLEEP_IDLE = 6, /* I: uninterruptible, but no load */
};

/* Why a stack stops short. These are Perfetto's StackUnwindError numbers. */
enum stack_fault {
	STACK_WHOLE = 0,
	STACK_COPY_EXHAUSTED = 2,
	STACK_NO_UNWIND_INFO = 3,
	STACK_UNSUPPORTED = 4,
	STACK_UNMAPPED = 5,
	STACK_TOO_DEEP = 6,
	STACK_NOT_UNWOUND = 10, /* the unwinder was behind, or gone */
};

/* These two are interned as plain memory, so they have no padding. */
struct module {
	uint64_t map_offset, map_bytes;
	uint64_t file_bytes, file_mtime_ns; /* only of a file without a build id */
	uint64_t code_bytes; /* segments_code_bytes(), if the recorder opened the file */
	uint64_t alive_ns; /* of MODULE_JIT: a time at which `pid` was this process */
	int32_t pid;
	uint16_t kind;
	uint8_t runtime; /* of MODULE_JIT: an enum runtime */
	bool is_hidden; /* of MODULE_JIT: its frames' addresses are encrypted */
	struct build_id id;
};

struct frame {
	/* In the file; for MODULE_JIT the address. Of a caller, it lies within the call. */
	uint64_t offset;
	uint32_t module;
	uint32_t name, source; /* texts */
	uint32_t line : 30, inlined : 1;
	uint32_t lacks_symbol : 1; /* its module's list of names was read, and has none for it */
};

#define FRAME_LINE_MAX ((1U << 30) - 1)

static_assert(sizeof(struct module) == 120 && sizeof(struct frame) == 24, "padding");

struct stack {
	const uint32_t *frames;
	size_t n_frames;
};

/* A stack seen at a moment, or a wait that ends at that moment. */
struct stack_sample {
	uint64_t ts_ns;
	uint64_t weight; /* the events that it stands for, or the wait's length */
	uint64_t cpu_total; /* of the weights on its CPU so far; 0 for a wait */
	int32_t pid, tid;
	uint32_t cpu;
	uint32_t stack;
	bool in_kernel;
	enum stack_fault fault;

	enum waker_kind waker;
	int32_t waker_pid, waker_tid;
	uint32_t waker_stack;
	enum waker_context waker_context;

	/* The rest is of waits, and 0 where it is unknown. */
	enum sleep_state state;
	bool in_iowait;
	uint32_t syscall; /* a text */
	uint32_t object;
	/* Of a short wait that was picked as a sample: the time asleep that it stands for. */
	uint64_t stands_for_ns;
};

struct stack_set {
	struct interner texts, modules, frames, stacks, objects;
	bool failed;
};

/* Also empties it for further use. */
void stack_set_deinit(struct stack_set *set);
size_t stack_set_size_bytes(const struct stack_set *set);

/* A NULL or empty text, and an empty stack, give 0. */
uint32_t stack_set_add_text(struct stack_set *set, const char *text);
uint32_t stack_set_add_module(struct stack_set *set, const struct module *module, const char *path);
uint32_t stack_set_add_frame(struct stack_set *set, const struct frame *frame);
uint32_t stack_set_add_cut_frame(struct stack_set *set);
uint32_t stack_set_add_stack(struct stack_set *set, const uint32_t *frames, size_t n_frames);
uint32_t stack_set_add_object(struct stack_set *set, const struct wait_object *object);

/* What these return stays where it is until deinit. */
static inline const char *stack_set_text(const struct stack_set *set, uint32_t id)
{
	return id ? set->texts.items[id - 1]->bytes : NULL;
}

static inline const struct module *stack_set_module(const struct stack_set *set, uint32_t id)
{
	return (const void *)set->modules.items[id - 1]->bytes;
}

static inline const struct frame *stack_set_frame(const struct stack_set *set, uint32_t id)
{
	return (const void *)set->frames.items[id - 1]->bytes;
}

static inline struct stack stack_set_stack(const struct stack_set *set, uint32_t id)
{
	if (!id)
		return (struct stack){ 0 };
	const struct interned *item = set->stacks.items[id - 1];
	return (struct stack){ (const void *)item->bytes, item->size / sizeof(uint32_t) };
}

static inline const struct wait_object *stack_set_object(const struct stack_set *set, uint32_t id)
{
	return id ? (const void *)set->objects.items[id - 1]->bytes : NULL;
}

/* Only of a module that a set holds. */
static inline const char *module_path(const struct module *module)
{
	return (const char *)(module + 1);
}

/* What all mappings of one file have in common. */
static inline struct module module_identity(const struct module *module)
{
	struct module identity = *module;
	identity.map_offset = identity.map_bytes = 0;
	return identity;
}

/* The last part of its path. Generated code is MODULE_JIT_NAME, whose path may be a jitdump's. */
const char *module_name(const struct module *module);

/* Adds another set's frame, with its module and texts. */
uint32_t stack_set_copy_frame(struct stack_set *set, const struct stack_set *from, uint32_t id);

/* Adds another set's object, with its texts. 0 stays 0. */
uint32_t stack_set_copy_object(struct stack_set *set, const struct stack_set *from, uint32_t id);

/* Adds all stacks of another set. Gives a heap array from its stack numbers to ours, or NULL. */
uint32_t *stack_set_merge(struct stack_set *set, const struct stack_set *from);

/* An order that depends only on what the stacks say, not on their numbers. */
int stack_set_compare(const struct stack_set *set, uint32_t stack_a, uint32_t stack_b);
