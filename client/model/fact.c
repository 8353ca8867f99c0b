#include "client/model/fact.h"

#include "common/base/quantity.h"

const char *fact_operation_name(char operation)
{
	switch (operation) {
	case 'R':
		return "read";
	case 'W':
		return "write";
	case 'D':
		return "discard";
	case 'F':
		return "flush";
	default:
		return "command";
	}
}

void fact_describe_request(const struct fact *fact, struct buffer *out)
{
	buffer_put_text(out, fact_operation_name(fact->io.operation));
	if (fact->io.size_bytes)
		buffer_printf(out, " of %s", format_size(fact->io.size_bytes).text);
	buffer_printf(out, " on disk %u:%u", fact->io.major, fact->io.minor);
}
