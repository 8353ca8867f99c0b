/*
 * Stack totals as a gzipped pprof profile. Repeated fields may come in any order, so each string,
 * mapping, function and location is written when a sample first needs it.
 */
#include <zlib.h>

#include "client/export/profile.h"
#include "common/base/wire.h"
#include "protos/pprof.pb-c.h"

#define GZIP_WINDOW_BITS (15 + 16)

/* The fields of Profile. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
};

struct exporter {
	const struct stack_totals *totals;
	enum group_by by;
	struct buffer out;
	struct interner strings, mappings, functions, locations;
};

static void exporter_deinit(struct exporter *exporter)
{
	buffer_deinit(&exporter->out);
	interner_deinit(&exporter->strings);
	interner_deinit(&exporter->mappings);
	interner_deinit(&exporter->functions);
	interner_deinit(&exporter->locations);
}

/* Gives the key's id, and whether it is yet to be written. */
static bool assign_id(struct exporter *exporter, struct interner *table, const void *key,
		      size_t key_bytes, uint64_t *ret_id)
{
	bool is_new = false;
	const struct interned *item = interner_add(table, key, key_bytes, &is_new);
	exporter->out.failed |= !item;
	*ret_id = item ? item->id : 0;
	return item && is_new;
}

static int64_t string_index(struct exporter *exporter, const char *text)
{
	uint64_t id = 0;
	if (text && text[0] && assign_id(exporter, &exporter->strings, text, strlen(text), &id))
		wire_put_string(&exporter->out, PROFILE_STRING, text);
	return (int64_t)id;
}

static uint64_t mapping_id(struct exporter *exporter, uint32_t id)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	if (!assign_id(exporter, &exporter->mappings, &id, sizeof(id), &mapping.id))
		return mapping.id;

	/* All of it is named already, so pprof does not try whatever file is at the path now. */
	const struct module *module = stack_set_module(&exporter->totals->set, id);
	mapping.has_functions = mapping.has_filenames = true;
	mapping.has_line_numbers = mapping.has_inline_frames = true;
	mapping.memory_start = mapping.file_offset = module->map_offset;
	mapping.memory_limit =
		module->map_bytes ? module->map_offset + module->map_bytes : INT64_MAX;
	mapping.filename = string_index(exporter, module->kind == MODULE_JIT ? MODULE_JIT_NAME
									     : module_path(module));
	mapping.build_id = string_index(exporter, build_id_format(&module->id).text);
	wire_put_message(&exporter->out, PROFILE_MAPPING, &mapping.base);
	return mapping.id;
}

static uint64_t function_id(struct exporter *exporter, uint32_t frame)
{
	const struct stack_totals *totals = exporter->totals;
	uint32_t key[] = { stack_totals_label(totals, frame),
			   stack_set_frame(&totals->set, frame)->source };
	Pprof__Function function = PPROF__FUNCTION__INIT;
	if (assign_id(exporter, &exporter->functions, key, sizeof(key), &function.id)) {
		function.name = string_index(exporter, stack_set_text(&totals->set, key[0]));
		function.filename = string_index(exporter, stack_set_text(&totals->set, key[1]));
		wire_put_message(&exporter->out, PROFILE_FUNCTION, &function.base);
	}
	return function.id;
}

/* Of one function and those inlined into it. */
static uint64_t location_id(struct exporter *exporter, const uint32_t *frames, size_t n_frames)
{
	Pprof__Location location = PPROF__LOCATION__INIT;
	if (!assign_id(exporter, &exporter->locations, frames, n_frames * sizeof(*frames),
		       &location.id))
		return location.id;

	const struct stack_set *set = &exporter->totals->set;
	Pprof__Line lines[INLINE_DEPTH_MAX], *pointers[INLINE_DEPTH_MAX];
	for (size_t i = 0; i < n_frames; i++) {
		uint32_t frame = frames[n_frames - 1 - i];
		lines[i] = (Pprof__Line)PPROF__LINE__INIT;
		lines[i].function_id = function_id(exporter, frame);
		lines[i].line = stack_set_frame(set, frame)->line;
		pointers[i] = &lines[i];
	}
	location.mapping_id = mapping_id(exporter, stack_set_frame(set, frames[0])->module);
	location.address = stack_set_frame(set, frames[0])->offset;
	location.line = pointers;
	location.n_line = n_frames;
	wire_put_message(&exporter->out, PROFILE_LOCATION, &location.base);
	return location.id;
}

static Pprof__Label label_of(struct exporter *exporter, const char *key, const char *text,
			     int64_t number)
{
	Pprof__Label label = PPROF__LABEL__INIT;
	label.key = string_index(exporter, key);
	label.str = string_index(exporter, text);
	label.num = number;
	return label;
}

static void put_sample(struct exporter *exporter, const struct stack_row *row)
{
	const struct stack_totals *totals = exporter->totals;
	uint32_t frames[STACK_DEPTH_MAX];
	uint64_t locations[STACK_DEPTH_MAX];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	for (size_t end = stack_totals_frames(totals, row->key.stack, frames), start; end > 0;
	     end = start) {
		start = end - 1;
		while (start > 0 && end - start < INLINE_DEPTH_MAX &&
		       stack_set_frame(&totals->set, frames[start])->inlined)
			start--;
		locations[sample.n_location_id++] =
			location_id(exporter, frames + start, end - start);
	}

	const struct group *group = row->key.group;
	Pprof__Label labels[3], *pointers[] = { &labels[0], &labels[1], &labels[2] };
	labels[sample.n_label++] = label_of(
		exporter, exporter->by >= BY_UNIT ? group_kinds[exporter->by].name : "comm",
		group->label, 0);
	if (group->pid)
		labels[sample.n_label++] = label_of(exporter, "pid", NULL, group->pid);
	if (group->tid)
		labels[sample.n_label++] = label_of(exporter, "tid", NULL, group->tid);

	int64_t values[] = { (int64_t)row->n_samples, (int64_t)row->weight };
	sample.location_id = locations;
	sample.label = pointers;
	sample.value = values;
	sample.n_value = ARRAY_SIZE(values);
	wire_put_message(&exporter->out, PROFILE_SAMPLE, &sample.base);
}

static void put_value_type(struct exporter *exporter, uint32_t tag, const char *type,
			   const char *unit)
{
	Pprof__ValueType value_type = PPROF__VALUE_TYPE__INIT;
	value_type.type = string_index(exporter, type);
	value_type.unit = string_index(exporter, unit);
	wire_put_message(&exporter->out, tag, &value_type.base);
}

static void put_heading(struct exporter *exporter, const struct report_request *request)
{
	const struct stack_totals *totals = exporter->totals;
	bool waits = totals->kind == CHUNK_OFF_CPU;
	bool is_time = !totals->source || totals->source->weight_is_time;
	const char *type = waits ? "off-cpu" : is_time ? "cpu" : totals->source->event;
	const char *unit = is_time ? "nanoseconds" : "count";

	struct buffer *out = &exporter->out;
	wire_put_string(out, PROFILE_STRING, "");
	put_value_type(exporter, PROFILE_SAMPLE_TYPE, waits ? "waits" : "samples", "count");
	put_value_type(exporter, PROFILE_SAMPLE_TYPE, type, unit);
	put_value_type(exporter, PROFILE_PERIOD_TYPE, type, unit);
	wire_put_uint(out, PROFILE_PERIOD,
		      waits || !totals->n_samples ? 1 : totals->weight / totals->n_samples);

	uint64_t from_ns = MAX(request->scope.range.from_ns, request->file->start_ns);
	uint64_t to_ns = MIN(request->scope.range.to_ns, request->file->end_ns);
	wire_put_uint(out, PROFILE_TIME, trace_file_realtime_ns(request->file, from_ns));
	wire_put_uint(out, PROFILE_DURATION, to_ns > from_ns ? to_ns - from_ns : 0);
}

static int put_gzipped(const struct buffer *plain, struct buffer *out, struct error *err)
{
	if (plain->size > INT32_MAX)
		return error_say(err, -EFBIG,
				 "the profile is over 2 GiB; narrow it with --from and --to");
	z_stream stream = { .next_in = plain->data, .avail_in = (uInt)plain->size };
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return error_no_memory(err);

	stream.avail_out = (uInt)deflateBound(&stream, plain->size);
	stream.next_out = buffer_reserve(out, stream.avail_out);
	bool done = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
	out->size += stream.total_out;
	deflateEnd(&stream);
	return done ? 0 : error_no_memory(err);
}

int stack_totals_put_pprof(struct stack_totals *totals, const struct report_request *request,
			   struct buffer *out, struct error *err)
{
	_cleanup_(exporter_deinit) struct exporter exporter = { .totals = totals,
								.by = request->by };
	stack_totals_sort(totals);
	put_heading(&exporter, request);
	for (size_t i = 0; i < totals->n_rows; i++)
		put_sample(&exporter, &totals->rows[i]);
	return exporter.out.failed ? error_no_memory(err) : put_gzipped(&exporter.out, out, err);
}
