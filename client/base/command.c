#include "client/base/command.h"

#include "common/base/file.h"
#include "common/base/text.h"

const char *invocation_option(const struct invocation *call, const char *name)
{
	for (size_t i = call->n_options; i-- > 0;)
		if (text_equal(call->options[i].row->name, name))
			return call->options[i].value;
	return NULL;
}

int command_print(struct buffer *out, struct error *err)
{
	if (out->failed)
		return error_no_memory(err);

	int r = fd_write_all(STDOUT_FILENO, out->data, out->size);
	buffer_clear(out);
	return r < 0 ? error_set(err, r, "writing to standard output") : 0;
}
