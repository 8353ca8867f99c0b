#include "daemon/perf/open_chunk.h"

#include "common/base/text.h"
#include "common/stacks/runtime.h"
#include "daemon/perf/moved_code.h"

/* Of each part of a stack. */
#define PART_DEPTH_MAX 512

/* A process that has generated code. A forked child has its mappings, but its own names. */
struct generator {
	uint64_t alive_ns;
	uint32_t module;
	struct address_key key;
};

void open_chunk_deinit(struct open_chunk *chunk)
{
	id_map_foreach(slot, &chunk->generators)
		free(slot->value);
	id_map_deinit(&chunk->generators);
	stack_writer_deinit(&chunk->writer);
	id_map_deinit(&chunk->kernel_frames);
	id_map_deinit(&chunk->tids);
}

static uint32_t add_plain_frame(struct stack_set *set, enum module_kind kind, const char *path,
				const char *name)
{
	struct frame frame = {
		.module = stack_set_add_module(set, &(struct module){ .kind = kind }, path),
		.name = stack_set_add_text(set, name),
	};
	return stack_set_add_frame(set, &frame);
}

static uint32_t unknown_frame(struct open_chunk *chunk)
{
	return add_plain_frame(&chunk->writer.set, MODULE_UNKNOWN, "[unknown]", "[unknown]");
}

/* By name alone: an address would give the kernel's layout away. */
static uint32_t kernel_frame(struct open_chunk *chunk, uint64_t address)
{
	void *known = id_map_get(&chunk->kernel_frames, address);
	if (known)
		return ((const struct interned *)known)->id;

	struct stack_set *set = &chunk->writer.set;
	const char *name = kallsyms_find(chunk->kernel_symbols, address, NULL);
	/* Programs come and go, and a seccomp filter has no name: it would get its neighbour's. */
	if (name && text_after(name, "bpf_prog_"))
		name = "[bpf]";
	uint32_t frame = add_plain_frame(set, MODULE_KERNEL, "kernel", name ? name : "[kernel]");
	if (frame && !id_map_put(&chunk->kernel_frames, address, set->frames.items[frame - 1]))
		set->failed = true;
	return frame;
}

static void keep_binary(struct binary_store *store, struct mapping *mapping, int32_t pid)
{
	const struct module *module = &mapping->module;
	if (module->kind != MODULE_FILE || module->id.size == 0 || mapping->is_lost ||
	    !binary_store_wants(store, &module->id))
		return;
	int fd = mapping_open(mapping, pid);
	mapping->is_lost = fd < 0;
	if (fd >= 0)
		binary_store_add(store, &module->id, fd);
}

static uint32_t module_of(struct open_chunk *chunk, struct mapping *mapping,
			  const struct process_view *process)
{
	struct mapping_memo *memo = &mapping->in_chunk[chunk->writer.kind == CHUNK_OFF_CPU];
	if (memo->number && memo->generation == chunk->n_sealed)
		return memo->number;

	/* The always-on session opens no file that it need not: any of them may hang. */
	if (!chunk->is_preset_alone)
		mapping_measure(mapping, process->pid);
	if (chunk->store)
		keep_binary(chunk->store, mapping, process->pid);

	if (chunk->seen)
		seen_code_add_binary(chunk->seen, mapping, process->pid);

	struct module module = mapping->module;
	if (module.kind == MODULE_VDSO && vdso_is_native(chunk->vdso, mapping->start))
		module.id = chunk->vdso->id;
	*memo = (struct mapping_memo){
		.generation = chunk->n_sealed,
		.number = stack_set_add_module(&chunk->writer.set, &module, mapping->path),
	};
	return memo->number;
}

static struct generator describe_generator(struct open_chunk *chunk, struct job_queue *files,
					   const struct process_view *process)
{
	struct module module = {
		.alive_ns = process->alive_ns,
		.pid = process->pid,
		.kind = MODULE_JIT,
		.is_hidden = chunk->is_preset_alone,
	};
	/* A runtime maps its jitdump, so that a profiler learns where it is. */
	const char *dump_path = MODULE_JIT_NAME;
	for (size_t i = 0; i < address_space_size(process->space); i++) {
		const struct mapping *mapping = process->space->regions[i].mapping;
		if (mapping->module.kind != MODULE_FILE)
			continue;
		module.runtime = module.runtime ?: runtime_of_file(strrchr(mapping->path, '/') + 1);
		if (jit_dump_pid(mapping->path))
			dump_path = mapping->path;
	}

	struct generator generator = {
		process->alive_ns,
		stack_set_add_module(&chunk->writer.set, &module,
				     module.is_hidden ? MODULE_JIT_NAME : dump_path),
	};
	if (chunk->seen) {
		seen_code_add_process(chunk->seen, files, &module, dump_path);
		generator.key = seen_code_key(chunk->seen, &module);
	}
	return generator;
}

static uint32_t generated_frame(struct open_chunk *chunk, const struct mapping *mapping,
				const struct process_view *process, uint64_t address)
{
	struct stack_set *set = &chunk->writer.set;
	if (chunk->is_preset_alone && !chunk->seen)
		return add_plain_frame(set, MODULE_UNKNOWN, MODULE_JIT_NAME, MODULE_JIT_NAME);

	struct generator *generator = id_map_get(&chunk->generators, (uint32_t)process->pid);
	if (!generator) {
		generator = calloc(1, sizeof(*generator));
		if (!generator ||
		    !id_map_put(&chunk->generators, (uint32_t)process->pid, generator)) {
			free(generator);
			set->failed = true;
			return 0;
		}
	}
	if (!generator->module || generator->alive_ns != process->alive_ns)
		*generator = describe_generator(chunk, mapping->files, process);
	uint64_t offset =
		chunk->is_preset_alone ? address_encrypt(&generator->key, address) : address;
	return stack_set_add_frame(set, &(struct frame){ offset, generator->module });
}

static uint32_t user_frame(struct open_chunk *chunk, struct mapping *mapping,
			   const struct process_view *process, uint64_t address)
{
	mapping = moved_code_origin(mapping, process->pid, address);
	mapping_identify(mapping, process->pid);
	if (mapping->module.kind == MODULE_JIT)
		return generated_frame(chunk, mapping, process, address);

	struct frame frame = { address - mapping->start + mapping->module.map_offset,
			       module_of(chunk, mapping, process) };
	if (mapping->module.kind == MODULE_VDSO && vdso_is_native(chunk->vdso, mapping->start))
		frame.name = stack_set_add_text(&chunk->writer.set,
						vdso_find(chunk->vdso, frame.offset));
	return stack_set_add_frame(&chunk->writer.set, &frame);
}

uint32_t open_chunk_add_stack(struct open_chunk *chunk, const struct raw_stack *raw,
			      enum stack_fault *fault)
{
	/* Filled backwards, from the leaf. */
	uint32_t frames[2 * (PART_DEPTH_MAX + 1)], *end = frames + ARRAY_SIZE(frames), *first = end;
	size_t n_kernel = MIN(raw->kernel.n, chunk->kernel_symbols ? PART_DEPTH_MAX : 1);
	for (size_t i = 0; i < n_kernel; i++)
		*--first = kernel_frame(chunk, raw->kernel.items[i] - (i > 0));
	bool is_kernel_cut =
		chunk->kernel_symbols && (raw->is_kernel_cut || raw->kernel.n > PART_DEPTH_MAX);
	if (is_kernel_cut)
		*--first = stack_set_add_cut_frame(&chunk->writer.set);

	bool is_user_cut = raw->is_user_cut || raw->user.n > PART_DEPTH_MAX;
	for (size_t i = 0; i < MIN(raw->user.n, PART_DEPTH_MAX); i++) {
		uint64_t address = raw->user.items[i] - (i > 0 && raw->has_return_addresses);
		struct mapping *mapping = address_space_find(raw->process.space, address);
		if (!mapping && i > 0) {
			is_user_cut = false; /* what filled it were no addresses of code */
			break;
		}
		*--first = mapping ? user_frame(chunk, mapping, &raw->process, address)
				   : unknown_frame(chunk);
	}
	if (first == end)
		*--first = unknown_frame(chunk);
	if (is_user_cut)
		*--first = stack_set_add_cut_frame(&chunk->writer.set);
	if ((is_kernel_cut || is_user_cut) && *fault == STACK_WHOLE)
		*fault = STACK_TOO_DEEP;
	return stack_set_add_stack(&chunk->writer.set, first, (size_t)(end - first));
}

void open_chunk_add_sample(struct open_chunk *chunk, const struct stack_sample *sample)
{
	stack_writer_add(&chunk->writer, sample);
	const int32_t mentioned[] = { sample->tid, sample->pid, sample->waker_tid };
	array_foreach(tid, mentioned)
		if (*tid > 0 && !id_map_put(&chunk->tids, (uint64_t)*tid, chunk))
			chunk->writer.set.failed = true;
}

void open_chunk_seal(struct open_chunk *chunk, struct chunk_codec *codec,
		     Tracedd__Compression compression, struct chunk_sink *sink)
{
	const struct chunk_info info = chunk->writer.info;
	if (info.n_events == 0)
		return;

	_cleanup_(chunk_freep) struct chunk *sealed = NULL;
	struct chunk *marker;
	struct gap gap = { GAP_DROPPED, 0, info.start_ns, info.end_ns, info.n_events };
	if (stack_writer_seal(&chunk->writer, codec, compression, &sealed, NULL) == 0 &&
	    chunk_set_tids(sealed, &chunk->tids))
		sink->put(sink, take_ptr(sealed));
	else if (chunk_new_gap(chunk->writer.kind, CHUNK_NO_CPU, &gap, &marker, NULL) == 0)
		sink->put(sink, marker);
	open_chunk_deinit(chunk);
	chunk->n_sealed++;
}
