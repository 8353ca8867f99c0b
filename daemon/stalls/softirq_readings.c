#include "daemon/stalls/softirq_readings.h"

#include <string.h>

#define SOFTIRQS_MAX 16

/* A line of "CPU0 CPU1 ...", and then one for each softirq: "TIMER: 8812 7040 ...". */
void softirq_readings_put(const char *text, struct buffer *out)
{
	const char *heading_end = strchrnul(text, '\n');
	char *rows[SOFTIRQS_MAX];
	size_t n_rows = 0;
	for (char *at = strchr(heading_end, ':'); at && n_rows < SOFTIRQS_MAX; at = strchr(at, ':'))
		rows[n_rows++] = ++at;

	while ((text = strstr(text, "CPU")) && text < heading_end) {
		uint64_t runs[SOFTIRQS_MAX], n_all = 0;
		Tracedd__SoftirqReading reading = TRACEDD__SOFTIRQ_READING__INIT;
		reading.cpu = (uint32_t)strtoul(text + strlen("CPU"), (char **)&text, 10);
		reading.runs = runs;
		reading.n_runs = n_rows;
		for (size_t i = 0; i < n_rows; i++)
			n_all += runs[i] = strtoull(rows[i], &rows[i], 10);
		/* The file has every CPU that could ever be plugged in. */
		if (n_all)
			wire_put_message(out, EVIDENCE_SOFTIRQS, &reading.base);
	}
}
