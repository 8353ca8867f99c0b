#include "client/symbols/symbolizer.h"

#include <inttypes.h>
#include <libiberty/demangle.h>
#include <pthread.h>

#include "client/base/pool.h"
#include "client/symbols/asker.h"
#include "client/symbols/binary_search.h"
#include "client/symbols/borrower.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/stacks/runtime.h"

const struct option_row symbol_options[] = { SYMBOL_OPTION_ROWS, { 0 } };

/* Where the names of one binary, or of one process's generated code, come from. */
struct name_source {
	struct binary binary;
	struct jit_names jit;
	struct address_key key; /* of hidden addresses */
	struct buffer warning; /* until a frame needs it */
	bool has_asked;
};

struct symbolizer {
	const struct trace_file *file;
	struct binary_search search;
	struct stack_set identities; /* modules, without what tells their mappings apart */
	struct id_map sources; /* by the number of the identity */
	struct interner names, warnings;
	struct id_map demangled; /* from a binary's string to one of `names` */
	bool is_this_boot;
	bool wants_more; /* the user has said where to find more than the trace has */
	pthread_mutex_t lock; /* for symbolizer_find_generated() */

	/* What the daemon knows. Its confined tracectl borrows that, and any other asks. */
	struct name_book book, notes;
	bool is_confined, has_borrowed_notes;
	struct borrower borrower;
	struct asker asker;
};

static int add_folder(struct symbolizer *symbolizer, const char *folder, struct error *err)
{
	_cleanup_(closedirp) DIR *dir = opendir(folder);
	if (!dir)
		return error_set(err, -errno, "opening the --symbols folder %s", folder);
	return interner_text(&symbolizer->search.folders, folder) ? 0 : error_no_memory(err);
}

int symbolizer_new(const struct invocation *call, const struct trace_file *file,
		   struct symbolizer **ret, struct error *err)
{
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return error_no_memory(err);
	symbolizer->file = file;
	pthread_mutex_init(&symbolizer->lock, NULL);
	symbolizer->asker = (struct asker){ call, file };
	symbolizer->is_confined = borrower_is_wanted();
	symbolizer->is_this_boot =
		!symbolizer->is_confined && file && trace_file_is_of_this_boot(file);

	for (size_t i = 0; i < call->n_options; i++) {
		const struct given_option *option = &call->options[i];
		int r = text_equal(option->row->name, "symbols")
				? add_folder(symbolizer, option->value, err)
				: 0;
		if (r < 0)
			return r;
	}
	symbolizer->search.use_debuginfod = invocation_option(call, "debuginfod") != NULL;
	if (symbolizer->search.use_debuginfod && text_is_empty(getenv("DEBUGINFOD_URLS")))
		return error_say(err, USAGE_ERROR,
				 "--debuginfod needs a server: set DEBUGINFOD_URLS to its address");
	symbolizer->wants_more =
		symbolizer->search.use_debuginfod || symbolizer->search.folders.n_items > 0;
	*ret = take_ptr(symbolizer);
	return 0;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	id_map_foreach(slot, &symbolizer->sources) {
		struct name_source *source = slot->value;
		binary_deinit(&source->binary);
		jit_names_deinit(&source->jit);
		buffer_deinit(&source->warning);
		free(source);
	}
	id_map_deinit(&symbolizer->sources);
	id_map_deinit(&symbolizer->demangled);
	interner_deinit(&symbolizer->names);
	interner_deinit(&symbolizer->warnings);
	stack_set_deinit(&symbolizer->identities);
	binary_search_deinit(&symbolizer->search);
	name_book_deinit(&symbolizer->book);
	name_book_deinit(&symbolizer->notes);
	asker_deinit(&symbolizer->asker);
	pthread_mutex_destroy(&symbolizer->lock);
	free(symbolizer);
}

void symbolizer_add_store(struct symbolizer *symbolizer, const char *folder)
{
	if (folder[0])
		interner_text(&symbolizer->search.stores, folder);
}

const struct interner *symbolizer_warnings(const struct symbolizer *symbolizer)
{
	return &symbolizer->warnings;
}

void symbolizer_leave_notes(const struct symbolizer *symbolizer)
{
	if (symbolizer && symbolizer->is_confined)
		borrower_leave_notes(&symbolizer->notes);
}

static void find_files(struct symbolizer *symbolizer, const struct module *module,
		       struct name_source *source)
{
	if (symbolizer->is_confined && module->kind == MODULE_JIT)
		borrow_jit_names(&symbolizer->borrower, module, &source->jit, &source->key);
	else if (symbolizer->is_confined && module->kind == MODULE_FILE)
		borrow_binary(&symbolizer->borrower, module, &source->binary);
	else if (symbolizer->is_confined || module->is_hidden)
		return;
	else if (module->kind == MODULE_JIT)
		jit_names_search(&source->jit, symbolizer->file, module,
				 &symbolizer->search.folders, symbolizer->is_this_boot,
				 &source->warning);
	else if (module->kind == MODULE_FILE || module->kind == MODULE_VDSO)
		binary_search_run(&symbolizer->search, module, &source->binary, &source->warning);
}

/* NULL when memory is out. */
static struct name_source *source_of(struct symbolizer *symbolizer, const struct module *module)
{
	struct module identity = module_identity(module);
	uint32_t id = stack_set_add_module(&symbolizer->identities, &identity, module_path(module));
	struct name_source *source = id_map_get(&symbolizer->sources, id);
	if (source || !id)
		return source;

	source = calloc(1, sizeof(*source));
	if (!source || !id_map_put(&symbolizer->sources, id, source)) {
		free(source);
		return NULL;
	}
	find_files(symbolizer, module, source);
	return source;
}

/* Empties the buffer. */
static void warn(struct symbolizer *symbolizer, struct buffer *warning)
{
	bool is_new = false;
	if (warning->size > 0)
		interner_add(&symbolizer->warnings, warning->data, warning->size, &is_new);
	if (is_new && !symbolizer->is_confined)
		log_warning("%s", buffer_text(warning));
	buffer_clear(warning);
}

/* For a module whose files were not found. */
static struct name_book *book_for(struct symbolizer *symbolizer, const struct module *module,
				  struct name_source *source)
{
	if (symbolizer->is_confined && !symbolizer->has_borrowed_notes)
		borrow_notes(&symbolizer->borrower, &symbolizer->book);
	bool is_identified = module->kind == MODULE_JIT || module->id.size || module->file_bytes;
	if (symbolizer->is_this_boot && !source->has_asked && is_identified)
		asker_ask(&symbolizer->asker, module, &symbolizer->book);
	source->has_asked = symbolizer->has_borrowed_notes = true;
	return &symbolizer->book;
}

static int index_source(void *userdata, void *worker, size_t job, struct error *err)
{
	const struct symbolizer *symbolizer = userdata;
	struct name_source *source = id_map_get(&symbolizer->sources, job + 1);
	if (source)
		binary_index(&source->binary);
	return 0;
}

int symbolizer_prepare(struct symbolizer *symbolizer, const struct stack_set *set,
		       const bool *wanted_by_module, unsigned n_threads, struct error *err)
{
	for (uint32_t id = 1; id <= set->modules.n_items; id++)
		if (wanted_by_module[id] && !source_of(symbolizer, stack_set_module(set, id)))
			return error_no_memory(err);
	struct pool_work work = { n_threads, symbolizer, .worker_bytes = 1, .run = index_source };
	return pool_run(&work, symbolizer->identities.modules.n_items, err);
}

static const char *demangle(struct symbolizer *symbolizer, const char *name)
{
	if (!name || (name[0] != '_' && !strchr(name, '@')))
		return name;
	const char *known = id_map_get(&symbolizer->demangled, (uintptr_t)name);
	if (known)
		return known;

	/* Rust first, because its older names are valid C++ ones too. */
	_cleanup_free_ char *bare = strndup(name, strcspn(name, "@")); /* without its version */
	_cleanup_free_ char *plain = bare ? rust_demangle(bare, DMGL_NO_OPTS) : NULL;
	if (bare && !plain)
		plain = cplus_demangle_v3(bare, DMGL_ANSI);
	known = bare ? interner_text(&symbolizer->names, plain ? plain : bare) : NULL;
	if (!known || !id_map_put(&symbolizer->demangled, (uintptr_t)name, (void *)known))
		return name;
	return known;
}

/* False if nothing can be said of that place, not even that it has no symbol. */
static bool find_places(struct symbolizer *symbolizer, const struct module *module,
			const struct frame *frame, struct places *ret)
{
	struct name_source *source = source_of(symbolizer, module);
	bool is_quiet = frame->name || frame->lacks_symbol;
	if (!source)
		return false;
	if (!binary_is_found(&source->binary)) {
		bool is_known = !is_quiet && module->kind == MODULE_FILE &&
				name_book_find(book_for(symbolizer, module, source), module,
					       frame->offset, 0, ret, &(struct time_range){ 0 });
		if (!is_known && !is_quiet)
			warn(symbolizer, &source->warning);
		return is_known;
	}

	const Tracedd__Host *host = symbolizer->file ? symbolizer->file->header->host : NULL;
	binary_find(&source->binary, module, frame->offset,
		    host && host->page_bytes ? host->page_bytes : (uint64_t)getpagesize(), ret);
	for (size_t i = 0; i < ret->n_items; i++)
		ret->items[i].function = demangle(symbolizer, ret->items[i].function);
	if (!is_quiet)
		warn(symbolizer, &source->warning);
	if (symbolizer->is_confined)
		name_book_add(&symbolizer->notes, module, frame->offset, TIME_RANGE_ALL, ret);
	return true;
}

/* A name without a line came from a symbol table, and debug information may add to it. */
static bool may_improve(const struct symbolizer *symbolizer, const struct module *module,
			const struct frame *frame)
{
	return symbolizer->wants_more && module->kind == MODULE_FILE && !frame->source &&
	       !frame->inlined;
}

size_t symbolizer_expand(struct symbolizer *symbolizer, const struct stack_set *from,
			 uint32_t frame, struct stack_set *to, uint32_t ret[INLINE_DEPTH_MAX])
{
	const struct frame *raw = stack_set_frame(from, frame);
	const struct module *module = stack_set_module(from, raw->module);
	struct places places;
	places.n_items = 0;
	bool is_known = module->kind != MODULE_JIT &&
			(!raw->name || may_improve(symbolizer, module, raw)) &&
			find_places(symbolizer, module, raw, &places);
	if (places.n_items == 0 && (raw->name || !is_known)) {
		ret[0] = to == from ? frame : stack_set_copy_frame(to, from, frame);
		return 1;
	}

	struct frame bare = { .offset = raw->offset, .module = raw->module, .lacks_symbol = true };
	if (to != from)
		bare.module = stack_set_add_module(to, module, module_path(module));
	if (places.n_items == 0)
		ret[0] = stack_set_add_frame(to, &bare);
	places_add_frames(&places, bare, to, ret);
	return MAX(places.n_items, 1);
}

static struct timed_name find_in_files(struct symbolizer *symbolizer, const struct module *module,
				       const struct name_source *source, uint64_t offset,
				       uint64_t ts_ns)
{
	uint64_t address = module->is_hidden ? address_decrypt(&source->key, offset) : offset;
	struct timed_name found = jit_names_find(&source->jit, address, ts_ns);
	if (found.name && module->is_hidden) {
		_cleanup_buffer_ struct buffer censored = { 0 };
		jit_name_put_censored(found.name, &censored);
		found.name = interner_text(&symbolizer->names, buffer_text(&censored));
	}

	/* The files say nothing of what the runtime has yet to write. */
	const struct trace_file *file = symbolizer->file;
	if (symbolizer->is_confined && file && found.name) {
		struct time_range read = { 0, file->end_ns + 1 };
		name_book_add(&symbolizer->notes, module, offset,
			      time_range_overlap(found.valid, read),
			      &(struct places){ { { found.name } }, 1 });
	}
	return found;
}

static void advise(struct symbolizer *symbolizer, const struct module *module,
		   struct name_source *source)
{
	warn(symbolizer, &source->warning);
	if (module->runtime == RUNTIME_UNKNOWN)
		return;
	buffer_printf(&source->warning, "code that %s generated has no names; to get them, %s",
		      runtime_name(module->runtime), runtime_advice(module->runtime));
	warn(symbolizer, &source->warning);
}

struct timed_name symbolizer_find_generated(struct symbolizer *symbolizer,
					    const struct module *module, const struct frame *frame,
					    uint64_t ts_ns, bool *ret_is_listed)
{
	pthread_mutex_lock(&symbolizer->lock);
	struct timed_name found = { .valid = TIME_RANGE_ALL };
	struct name_source *source = source_of(symbolizer, module);
	*ret_is_listed = source && jit_names_cover(&source->jit, ts_ns);
	if (source)
		found = find_in_files(symbolizer, module, source, frame->offset, ts_ns);

	if (source && !*ret_is_listed && !frame->lacks_symbol) {
		struct places places;
		struct time_range valid;
		*ret_is_listed = name_book_find(book_for(symbolizer, module, source), module,
						frame->offset, ts_ns, &places, &valid);
		found.name = places.n_items ? places.items[0].function : NULL;
		found.valid = time_range_overlap(found.valid, valid);
		/* A sleep may have begun before the trace, of which alone the daemon was asked. */
		if (!*ret_is_listed && (!symbolizer->file || ts_ns >= symbolizer->file->start_ns))
			advise(symbolizer, module, source);
	}
	pthread_mutex_unlock(&symbolizer->lock);
	return found;
}

void symbolizer_answer(struct symbolizer *symbolizer, const struct name_book *question,
		       struct name_book *answer)
{
	for (size_t i = 0; i < question->n_entries; i++) {
		const struct book_entry *asked = &question->entries[i];
		const struct frame *frame = stack_set_frame(&question->set, asked->frame);
		const struct module *module = stack_set_module(&question->set, frame->module);
		struct places places = { 0 };
		if (module->kind == MODULE_FILE && find_places(symbolizer, module, frame, &places))
			name_book_add(answer, module, frame->offset, TIME_RANGE_ALL, &places);

		struct time_range left = asked->valid;
		while (module->kind == MODULE_JIT && left.from_ns < left.to_ns) {
			bool is_listed;
			struct timed_name found = symbolizer_find_generated(
				symbolizer, module, frame, left.from_ns, &is_listed);
			places = (struct places){ { { found.name } }, found.name != NULL };
			if (is_listed)
				name_book_add(answer, module, frame->offset,
					      time_range_overlap(found.valid, left), &places);
			left.from_ns = found.valid.to_ns;
		}
	}
}

void symbolizer_put_label(struct symbolizer *symbolizer, const struct stack_set *set,
			  const struct frame *frame, struct buffer *out)
{
	const struct module *module = stack_set_module(set, frame->module);
	if (module->kind != MODULE_FILE) {
		buffer_put_text(out, module_name(module));
		return;
	}
	const struct name_source *source = source_of(symbolizer, module);
	bool by_id = module->id.size > 0 && !frame->lacks_symbol &&
		     !(source && binary_is_found(&source->binary));
	buffer_printf(out, "%s+0x%" PRIx64,
		      by_id ? build_id_format(&module->id).text : module_name(module),
		      frame->offset);
}
