/*
 * `report syscalls`: time and errors by system call. The time includes any sleep inside the call.
 */
#include <string.h>

#include "client/reports/pair_stats.h"
#include "client/reports/reports.h"

/* From ERESTARTSYS up, the codes are the kernel's own: it restarts the call, or gives EINTR. */
#define FIRST_KERNEL_ERRNO 512
/* A row's item is the call with its ABI; that of an error has the errno above them. */
#define ERRNO_SHIFT 40

static struct pair_reading read_pair(const struct pair *pair)
{
	int64_t result = pair->end.syscall.result;
	int64_t call = pair->begin.syscall.number;
	uint64_t item = call < 0 ? (uint32_t)call : (uint64_t)call;
	/*
	 * rt_sigreturn leaves as call -1, with whatever the interrupted code had in its register.
	 */
	bool failed = result < 0 && result > -FIRST_KERNEL_ERRNO && pair->end.syscall.number != -1;
	return (struct pair_reading){
		.item = item,
		.failed = failed,
		.failure = failed ? (uint64_t)-result << ERRNO_SHIFT | item : 0,
	};
}

static void name_pair(const struct model *model, const struct pair *pair, struct buffer *out)
{
	adapter_name_syscall(model->adapter, pair->begin.syscall.number, out);
}

static void put_call(struct section *section, const struct pair_row *row)
{
	static const char *const abis[N_SYSCALL_ABIS] = { "native", "32-bit", NULL };
	int64_t call = (int64_t)(row->head.item & ((UINT64_C(1) << ERRNO_SHIFT) - 1));
	_cleanup_buffer_ struct buffer name = { 0 };
	adapter_name_syscall(section->request->model->adapter, call, &name);
	if (!section->table.json && syscall_abi_of(call) == SYSCALL_ABI_COMPAT)
		buffer_put_text(&name, " (32-bit)");
	section_group(section, &row->head);
	table_text(&section->table, buffer_text(&name));
	table_id(&section->table, syscall_number_of(call));
	table_text(&section->table, abis[syscall_abi_of(call)]);
}

static void put_calls(const struct report_request *request, const struct pair_stats *stats)
{
	static const struct column columns[] = {
		{ "CALL", "name", true }, { NULL, "number" },
		{ NULL, "abi" },	  { "COUNT", "count" },
		{ "ERRORS", "errors" },	  { "TIME", "total_ns" },
		SPREAD_COLUMNS,		  { 0 },
	};
	struct section section;
	size_t n_shown = section_begin(
		&section, request, &(struct section_layout){ "System calls", "syscalls", columns },
		stats->by, stats->total.rows.n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct pair_row *row = pair_row_at(&stats->total.rows, i);
		put_call(&section, row);
		table_count(&section.table, row->times.count);
		table_count(&section.table, row->n_failed);
		table_time(&section.table, row->times.sum);
		section_spread(&section, &row->times);
	}
	section_end(&section);
}

static void put_errors(const struct report_request *request, const struct pair_stats *stats)
{
	static const struct column columns[] = {
		{ "CALL", "name", true },
		{ NULL, "number" },
		{ NULL, "abi" },
		{ "ERROR", "error", true },
		{ "ERRNO", "errno" },
		{ "COUNT", "count" },
		{ 0 },
	};
	struct section section;
	size_t n_shown = section_begin(&section, request,
				       &(struct section_layout){ "Errors", "errors", columns },
				       stats->by, stats->total.failures.n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct pair_row *row = pair_row_at(&stats->total.failures, i);
		int code = (int)(row->head.item >> ERRNO_SHIFT);
		put_call(&section, row);
		table_text(&section.table, strerrorname_np(code));
		table_id(&section.table, code);
		table_count(&section.table, row->n_failed);
	}
	section_end(&section);
}

int report_syscalls(const struct report_request *request, struct error *err)
{
	_cleanup_(pair_stats_deinit) struct pair_stats stats = { .kinds = FACTS_SYSCALL,
								 .by = request->by,
								 .read = read_pair };
	int r = pair_stats_measure(&stats, request, err);
	if (r < 0)
		return r;

	put_calls(request, &stats);
	put_errors(request, &stats);
	pair_stats_put_longest(&stats, request, "The longest calls",
			       &(struct column){ "CALL", "name", true }, name_pair);
	if (stats.total.rows.n_rows == 0)
		request_note_nothing(request, "system calls", "syscalls");
	return 0;
}
