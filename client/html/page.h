/*
 * The file that --html writes: one page that needs no network. It holds a style sheet, named blocks
 * of JSON, and the script that draws them. Traced text reaches it only inside that JSON.
 * script/data.d.ts describes the blocks.
 */
#pragma once

#include "client/base/command.h"
#include "common/base/json.h"

/* clang-format off */
#define HTML_OPTION_ROW \
	{ "html", 0, "FILE", "Also write a page that works offline; with -, print only the page" }
/* clang-format on */

/* Refuses a page that would be written on the host that --host names. */
_must_check_ int page_check_call(const struct invocation *call, struct error *err);
/* Whether the page takes the place of the command's usual output. */
bool page_is_only_output(const struct invocation *call);

/* Opens a block's object in `data`, which starts empty and may hold several blocks. */
struct json page_block_begin(struct buffer *data, const char *name);
void page_block_end(struct json *json);

/* The options that narrowed the question, as they were typed. */
void page_put_options(const struct invocation *call, struct json *json);

/* Writes the page around the blocks, to where --html says. */
_must_check_ int page_write(const struct invocation *call, const struct buffer *data,
			    struct error *err);
