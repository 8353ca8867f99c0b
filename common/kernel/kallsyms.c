#include "common/kernel/kallsyms.h"

#include <fcntl.h>

#include "common/base/text.h"

#define SMALLEST_PAGE_BYTES (4 * KIB)
#define SYMBOL_MAX_BYTES (256 * KIB)
#define LINE_MAX_BYTES 1024
#define READ_BYTES (64 * KIB)
/* Below this lie only per-CPU offsets, and the zeros that kptr_restrict shows. */
#define LOWEST_ADDRESS MIB
#define NAMELESS 0

struct __attribute__((packed)) symbol {
	uint64_t address;
	uint32_t name_at; /* in `names`; NAMELESS if it only ends the symbol before it */
	/* While loading: a number for its module and kind. Afterwards: its size. */
	uint32_t region_or_size;
};

struct kallsyms {
	struct symbol *symbols;
	size_t n_symbols, capacity;
	struct buffer names;
};

void kallsyms_free(struct kallsyms *symbols)
{
	if (!symbols)
		return;
	free(symbols->symbols);
	buffer_deinit(&symbols->names);
	free(symbols);
}

static struct kallsyms *kallsyms_new(void)
{
	struct kallsyms *table = calloc(1, sizeof(*table));
	if (table)
		buffer_put(&table->names, "", 1);
	return table;
}

/* Padding, export records and the ends of sections: nothing that an event points at. */
static bool is_boundary(const char *name)
{
	static const char *const prefixes[] = { "__pfx_", "__cfi_", "__ksymtab", "__kstrtab",
						"__crc_" };
	static const char *const ends[] = { "_etext", "_einittext", "_edata", "_end" };

	if (name[0] != '_')
		return false;
	array_foreach(prefix, prefixes)
		if (text_after(name, *prefix))
			return true;
	array_foreach(end, ends)
		if (text_equal(name, *end))
			return true;
	return false;
}

static size_t parse_address(const char *line, uint64_t *ret)
{
	size_t n = 0;
	*ret = 0;
	for (; n < 16; n++) {
		unsigned digit = (unsigned)line[n] - '0', letter = (unsigned)line[n] - 'a';
		if (digit > 9 && letter > 5)
			break;
		*ret = *ret << 4 | (digit <= 9 ? digit : letter + 10);
	}
	return n;
}

/* "ADDRESS TYPE NAME", and "\t[MODULE]" for a module's. False when memory is out. */
static bool add_line(struct kallsyms *table, const char *text, size_t size)
{
	char line[LINE_MAX_BYTES];
	if (size >= sizeof(line) || table->n_symbols >= KALLSYMS_MAX)
		return true;
	memcpy(line, text, size);
	line[size] = 0;

	uint64_t address;
	char *rest = line + parse_address(line, &address);
	if (address < LOWEST_ADDRESS || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return true;
	char type = (char)(rest[1] | 0x20), *name = rest + 3;
	size_t length = strcspn(name, "\t ");
	/* Names with '$' mark code and data within a function on Arm. */
	if (length == 0 || type == 'a' || type == 'u' || name[0] == '$')
		return true;

	const char *module = name + length;
	uint32_t region = *module ? (uint32_t)text_hash(module, strlen(module)) << 1 : 0;
	name[length] = 0;

	if (!array_reserve(table->symbols, table->capacity, table->n_symbols + 1))
		return false;
	bool named = !is_boundary(name) && table->names.size < UINT32_MAX;
	table->symbols[table->n_symbols++] = (struct symbol){
		.address = address,
		.name_at = named ? (uint32_t)table->names.size : NAMELESS,
		.region_or_size = region | (type == 't' || type == 'w'),
	};
	if (named)
		buffer_put(&table->names, name, length + 1);
	return !table->names.failed;
}

/* Takes the whole lines of `text`, and gives how many bytes they had, or -ENOMEM. */
static ssize_t add_lines(struct kallsyms *table, const char *text, size_t size)
{
	size_t at = 0;
	for (const char *end; (end = memchr(text + at, '\n', size - at)); at = end + 1 - text)
		if (!add_line(table, text + at, (size_t)(end - text) - at))
			return -ENOMEM;
	return (ssize_t)at;
}

/* Among aliases the kernel prints the one that it lists first. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return COMPARE(a->name_at, b->name_at);
}

/* The kernel's own symbols come first and in order, so mostly only the modules' need sorting. */
static void sort_symbols(struct symbol *symbols, size_t n)
{
	size_t in_order = 1;
	while (in_order < n && symbols[in_order - 1].address <= symbols[in_order].address)
		in_order++;

	uint64_t lowest = UINT64_MAX;
	for (size_t i = in_order; i < n; i++)
		lowest = MIN(lowest, symbols[i].address);
	while (in_order > 0 && symbols[in_order - 1].address >= lowest)
		in_order--;
	qsort(symbols + in_order, n - in_order, sizeof(*symbols), compare_symbols);
}

static uint32_t symbol_size(const struct symbol *symbol, const struct symbol *next)
{
	uint64_t to_next = next ? next->address - symbol->address : UINT64_MAX;
	if (next && next->region_or_size == symbol->region_or_size && to_next <= SYMBOL_MAX_BYTES)
		return (uint32_t)to_next;
	return (uint32_t)MIN(to_next, SMALLEST_PAGE_BYTES - symbol->address % SMALLEST_PAGE_BYTES);
}

/* Gives each symbol its size, and drops aliases and boundaries. */
static int finish(struct kallsyms *table, struct error *err)
{
	struct symbol *symbols = table->symbols;
	size_t n = table->n_symbols, n_kept = 0;
	if (n > 0)
		sort_symbols(symbols, n);

	for (size_t i = 0, next = 0; i < n; i = next) {
		struct symbol symbol = symbols[i];
		for (; next < n && symbols[next].address == symbol.address; next++)
			if (symbol.name_at == NAMELESS)
				symbol = symbols[next];
		symbol.region_or_size = symbol_size(&symbol, next < n ? &symbols[next] : NULL);
		if (symbol.name_at != NAMELESS)
			symbols[n_kept++] = symbol;
	}
	if (n_kept == 0)
		return error_say(err, -ENODATA, "kallsyms shows no addresses");

	table->n_symbols = n_kept;
	struct symbol *smaller = realloc(symbols, n_kept * sizeof(*symbols));
	if (smaller) {
		table->symbols = smaller;
		table->capacity = n_kept;
	}
	return 0;
}

int kallsyms_parse(const char *text, size_t size, struct kallsyms **ret, struct error *err)
{
	_cleanup_(kallsyms_freep) struct kallsyms *table = kallsyms_new();
	if (!table || add_lines(table, text, size) < 0)
		return error_no_memory(err);

	int r = finish(table, err);
	if (r < 0)
		return r;
	*ret = take_ptr(table);
	return 0;
}

int kallsyms_load(const char *path, struct kallsyms **ret, struct error *err)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno, "opening %s", path);

	_cleanup_(kallsyms_freep) struct kallsyms *table = kallsyms_new();
	_cleanup_free_ char *text = malloc(READ_BYTES);
	if (!table || !text)
		return error_no_memory(err);

	for (size_t held = 0;;) {
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, text + held, READ_BYTES - held));
		if (n < 0)
			return error_set(err, -errno, "reading %s", path);
		if (n == 0)
			break;
		held += (size_t)n;
		ssize_t used = add_lines(table, text, held);
		if (used < 0)
			return error_no_memory(err);
		/* Of an overlong line, keep just enough for it to be skipped when it ends. */
		held = MIN(held - (size_t)used, LINE_MAX_BYTES);
		memmove(text, text + used, held);
	}

	int r = finish(table, err);
	if (r < 0)
		return r;
	*ret = take_ptr(table);
	return 0;
}

size_t kallsyms_size_bytes(const struct kallsyms *symbols)
{
	return symbols ? symbols->capacity * sizeof(struct symbol) + symbols->names.size : 0;
}

const char *kallsyms_find(const struct kallsyms *symbols, uint64_t address, uint64_t *ret_offset)
{
	if (!symbols)
		return NULL;

	const struct symbol *symbol = symbols->symbols;
	for (size_t n = symbols->n_symbols; n > 1; n -= n / 2)
		if (symbol[n / 2].address <= address)
			symbol += n / 2;

	if (address < symbol->address || address - symbol->address >= symbol->region_or_size)
		return NULL;
	if (ret_offset)
		*ret_offset = address - symbol->address;
	return (const char *)symbols->names.data + symbol->name_at;
}
