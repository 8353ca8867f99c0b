#include "client/html/page.h"

#include "client/base/scope.h"
#include "common/base/file.h"
#include "common/base/text.h"

/* What stands before and after the blocks. embed.py makes them. */
extern const char page_head[], page_tail[];

int page_check_call(const struct invocation *call, struct error *err)
{
	const char *path = invocation_option(call, "html");
	if (call->host && path && !page_is_only_output(call))
		return error_say(err, USAGE_ERROR, "with --host, write: --html - >%s", path);
	return 0;
}

bool page_is_only_output(const struct invocation *call)
{
	return text_equal(invocation_option(call, "html") ?: "", "-");
}

struct json page_block_begin(struct buffer *data, const char *name)
{
	struct json json = { .out = data };
	buffer_printf(data, "<script type=\"application/json\" id=\"%s-data\">", name);
	json_object(&json, NULL);
	return json;
}

void page_block_end(struct json *json)
{
	json_object_end(json);
	buffer_put_text(json->out, "</script>\n");
}

static bool narrows(const char *name)
{
	static const struct option_row of_stalls[] = { { "at" }, { "span" }, { "min" }, { 0 } };
	static const struct option_row *const tables[] = { range_options, scope_options,
							   machine_options, of_stalls };
	array_foreach(table, tables)
		for (const struct option_row *row = *table; row->name; row++)
			if (text_equal(row->name, name))
				return true;
	return false;
}

void page_put_options(const struct invocation *call, struct json *json)
{
	json_object(json, "options");
	items_foreach(option, call->options, call->n_options)
		if (narrows(option->row->name) &&
		    option->value == invocation_option(call, option->row->name))
			json_string(json, option->row->name, option->value);
	json_object_end(json);
}

int page_write(const struct invocation *call, const struct buffer *data, struct error *err)
{
	if (data->failed)
		return error_no_memory(err);
	const char *path = invocation_option(call, "html");
	_cleanup_(output_file_deinit) struct output_file output = { .fd = -1 };
	int r = output_file_open(&output, path, err);
	if (r < 0)
		return r;

	r = fd_write_all(output.fd, page_head, strlen(page_head));
	if (r >= 0)
		r = fd_write_all(output.fd, data->data, data->size);
	if (r >= 0)
		r = fd_write_all(output.fd, page_tail, strlen(page_tail));
	return r < 0 ? error_set(err, r, "writing %s", path) : output_file_commit(&output, err);
}
