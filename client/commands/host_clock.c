#include "client/commands/host_clock.h"

#include "client/commands/connection.h"
#include "common/base/clock.h"
#include "common/base/text.h"

static uint64_t moment_of(const struct host_clock *host, uint64_t boot_ns)
{
	return clock_minus(boot_ns + host->now.realtime_ns, host->now.boot_ns);
}

static uint64_t boot_ns_of(const struct host_clock *host, uint64_t moment_ns)
{
	return clock_minus(MIN(moment_ns, INT64_MAX) + host->now.boot_ns, host->now.realtime_ns);
}

int host_clock_init(struct host_clock *host, const Tracedd__Status *status, struct error *err)
{
	*host = (struct host_clock){ .frame = moment_frame_of_now() };
	size_t n = status->n_clock_readings;
	if (n <= 1 || !status->clocks)
		return 0;
	host->readings = calloc(n, sizeof(*host->readings));
	if (!host->readings)
		return error_no_memory(err);

	host->now = (struct clock_reading){ status->clocks->boot_ns, status->clocks->realtime_ns };
	for (size_t i = 0; i < n; i++)
		host->readings[i] =
			(struct clock_reading){ moment_of(host, status->clock_readings[i]->boot_ns),
						status->clock_readings[i]->realtime_ns };
	host->frame.clock = (struct wall_clock){ host->readings, n };
	host->frame.end_ns = host->now.realtime_ns;
	return 0;
}

int host_clock_ask(struct host_clock *host, const struct invocation *call, const char *session,
		   struct error *err)
{
	Tracedd__NameRequest all = TRACEDD__NAME_REQUEST__INIT;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_STATUS;
	request.status = &all;
	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_STATUS, &response, err);
	if (r >= 0)
		r = host_clock_init(host, response->status, err);
	if (r < 0 || !host->readings)
		return r;

	for (size_t i = 0; session && i < response->status->n_sessions; i++) {
		const Tracedd__SessionStatus *one = response->status->sessions[i];
		/* Its duration is that of its last tick. */
		if (text_equal(one->name, session) && one->totals)
			host->frame.start_ns = clock_minus(host->frame.end_ns,
							   one->totals->duration_ns + NS_PER_S);
	}
	return 0;
}

void host_clock_deinit(struct host_clock *host)
{
	free(host->readings);
}

int host_clock_check_times(const struct invocation *call, struct error *err)
{
	static const char *const names[] = { "at", "from", "to" };
	struct moment_frame frame = moment_frame_of_now();
	array_foreach(name, names) {
		const char *text = invocation_option(call, *name);
		if (text && moment_parse(&frame, text, &(struct when){ 0 }, err) < 0)
			return error_prefix(err, USAGE_ERROR, "--%s", *name);
	}
	return 0;
}

Tracedd__When host_clock_when(const struct host_clock *host, uint64_t moment_ns)
{
	Tracedd__When when = TRACEDD__WHEN__INIT;
	if (host->readings) {
		when.kind_case = TRACEDD__WHEN__KIND_BOOT_NS;
		when.boot_ns = boot_ns_of(host, moment_ns);
	} else {
		when.kind_case = TRACEDD__WHEN__KIND_REALTIME_NS;
		when.realtime_ns = moment_ns;
	}
	return when;
}

bool host_clock_place(const struct host_clock *host, struct clock_reading reading, uint64_t *ret_ns)
{
	uint64_t moment_ns = moment_of(host, reading.boot_ns);
	struct clock_reading ours = { moment_ns,
				      wall_clock_realtime_ns(host->frame.clock, moment_ns) };
	if (host->readings &&
	    clock_readings_agree(ours, (struct clock_reading){ moment_ns, reading.realtime_ns },
				 CLOCK_STEP_MIN_NS)) {
		*ret_ns = moment_ns;
		return true;
	}
	struct wall_clock oldest = { host->readings, host->readings ? 1 : 0 };
	*ret_ns = wall_clock_boot_ns(oldest, reading.realtime_ns);
	return false;
}

int host_clock_extend(const struct host_clock *host, struct trace_file *file, struct error *err)
{
	uint64_t last_ns;
	if (file->n_clocks == 0 ||
	    !host_clock_place(host, file->clocks[file->n_clocks - 1], &last_ns))
		return 0;
	for (size_t i = 0; i < host->frame.clock.n_readings; i++) {
		struct clock_reading reading = host->readings[i];
		if (reading.boot_ns <= last_ns)
			continue;
		if (!array_reserve(file->clocks, file->clocks_capacity, file->n_clocks + 1))
			return error_no_memory(err);
		reading.boot_ns = boot_ns_of(host, reading.boot_ns);
		file->clocks[file->n_clocks++] = reading;
	}
	return 0;
}
