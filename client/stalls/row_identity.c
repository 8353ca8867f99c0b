#include "client/stalls/row_identity.h"

#include <time.h>

#include "common/base/text.h"

uint64_t row_hash_boot(const Tracedd__Host *host)
{
	return 31 * text_hash(host->hostname, strlen(host->hostname)) +
	       text_hash(host->boot_id, strlen(host->boot_id));
}

void row_put_start(uint64_t realtime_ns, struct json *json)
{
	time_t seconds = (time_t)(realtime_ns / NS_PER_S);
	struct tm utc = { 0 };
	gmtime_r(&seconds, &utc);
	char start[48];
	size_t at = strftime(start, sizeof(start), "%Y-%m-%dT%H:%M:%S", &utc);
	snprintf(start + at, sizeof(start) - at, ".%06uZ",
		 (unsigned)(realtime_ns % NS_PER_S / NS_PER_US));
	json_string(json, "start", start);
}
