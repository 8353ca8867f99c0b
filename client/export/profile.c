/* `export --format folded` and `--format pprof`. */
#include "client/export/profile.h"
#include "client/model/stack_totals.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

const struct option_row profile_export_options[] = {
	{ .name = "by",
	  .value = "GROUP",
	  .help = "folded, pprof: name each stack's thread, process, unit, container or pod" },
	{ .name = "off-cpu", .help = "folded, pprof: export the waits instead of the samples" },
	SYMBOL_OPTION_ROWS,
	{ 0 },
};

static bool file_has(const struct trace_file *file, enum chunk_kind kind)
{
	for (size_t i = 0; i < file->n_chunks; i++)
		if (file->chunks[i].info.kind == kind && file->chunks[i].info.n_events > 0)
			return true;
	return false;
}

static int choose_kind(const struct invocation *call, const struct trace_file *file,
		       enum chunk_kind *ret, struct error *err)
{
	bool only_waits = invocation_option(call, "off-cpu") != NULL;
	*ret = !only_waits && file_has(file, CHUNK_SAMPLES) ? CHUNK_SAMPLES : CHUNK_OFF_CPU;
	if (file_has(file, *ret))
		return 0;
	return error_say(err, -ENODATA, "this trace has no %s",
			 only_waits ? "off-CPU stacks; record them with --off-cpu 10ms"
				    : "stack samples; record them with --sample 99");
}

int profile_export(const struct invocation *call, const struct trace_file *file,
		   const struct scope *scope, const char *format, int fd, struct error *err)
{
	bool is_pprof = text_equal(format, "pprof");
	struct report_request request = {
		.call = call, .file = file, .scope = *scope, .by = is_pprof ? BY_THREAD : BY_DEFAULT
	};
	enum chunk_kind kind;
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	_cleanup_(model_freep) struct model *model = NULL;
	_cleanup_stack_totals_ struct stack_totals totals = { 0 };
	int r = scope_parse_by(call, &request.by, err);
	if (r >= 0)
		r = model_new(file, 0, &model, err);
	request.model = model;
	if (r >= 0)
		r = choose_kind(call, file, &kind, err);
	if (r >= 0)
		r = symbolizer_new(call, file, &symbolizer, err);
	if (r >= 0)
		r = stack_totals_load(&totals, &request, kind, request.by, symbolizer, err);
	if (r < 0)
		return r;
	if (totals.n_samples == 0)
		log_warning("no stack was recorded in this scope");

	_cleanup_buffer_ struct buffer out = { 0 };
	if (is_pprof)
		r = stack_totals_put_pprof(&totals, &request, &out, err);
	else
		stack_totals_put_folded(&totals, &out);
	if (r < 0 || out.failed)
		return r < 0 ? r : error_no_memory(err);
	r = fd_write_all(fd, out.data, out.size);
	return r < 0 ? error_set(err, r, "writing the profile") : 0;
}
