#include "client/commands/uprobe_binaries.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "common/base/text.h"
#include "common/kernel/probe_definition.h"

#define VERSION_IS_OLD 0x8000

DEFINE_CLEANUP(Elf *, elf_end);

static Elf_Scn *find_section(Elf *elf, GElf_Word type, GElf_Shdr *ret_header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, ret_header) && ret_header->sh_type == type)
			return section;
	return NULL;
}

/* Gives 0 if no function of this name is defined in the table, 1 if one is, and 2 for several. */
static int find_function(Elf *elf, GElf_Word table_type, const char *name, GElf_Sym *ret)
{
	GElf_Shdr header, versions_header;
	Elf_Data *symbols = elf_getdata(find_section(elf, table_type, &header), NULL);
	Elf_Data *versions = NULL;
	if (table_type == SHT_DYNSYM)
		versions = elf_getdata(find_section(elf, SHT_GNU_versym, &versions_header), NULL);

	int n_found = 0;
	GElf_Sym symbol;
	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		const char *text = elf_strptr(elf, header.sh_link, symbol.st_name);
		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    !text || !text_equal(text, name))
			continue;

		GElf_Versym version;
		if (versions && gelf_getversym(versions, i, &version) && (version & VERSION_IS_OLD))
			continue;
		if (n_found > 0 && symbol.st_value != ret->st_value)
			return 2;
		*ret = symbol;
		n_found = 1;
	}
	return n_found;
}

static bool find_file_offset(Elf *elf, uint64_t address, uint64_t *ret)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) {
			*ret = address - segment.p_vaddr + segment.p_offset;
			return true;
		}
	return false;
}

static int resolve(int fd, const struct probe_definition *probe, uint64_t *ret_offset,
		   struct error *err)
{
	elf_version(EV_CURRENT);
	_cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!elf || elf_kind(elf) != ELF_K_ELF)
		return error_say(err, -ENOEXEC, "%s is not an ELF file", probe->path);

	GElf_Sym symbol;
	int n_found = find_function(elf, SHT_DYNSYM, probe->symbol, &symbol)
			      ?: find_function(elf, SHT_SYMTAB, probe->symbol, &symbol);
	if (n_found == 0)
		return error_say(err, -ENOENT,
				 "%s defines no function %s; name the library that does, or, if "
				 "the file is stripped, write PATH:0xOFFSET",
				 probe->path, probe->symbol);
	if (n_found > 1)
		return error_say(err, -ENOTUNIQ,
				 "%s has several functions called %s; write PATH:0xOFFSET",
				 probe->path, probe->symbol);
	if (GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
		return error_say(err, -EINVAL,
				 "%s only picks an implementation at load time; probe that one",
				 probe->symbol);
	if (probe->offset > 0 && symbol.st_size > 0 && probe->offset >= symbol.st_size)
		return error_say(err, -ERANGE, "%s is only %" PRIu64 " bytes long", probe->symbol,
				 (uint64_t)symbol.st_size);
	if (!find_file_offset(elf, symbol.st_value + probe->offset, ret_offset))
		return error_say(err, -ENOEXEC, "%s is in no executable segment of %s",
				 probe->symbol, probe->path);
	return 0;
}

static int open_binary(const char *path, struct error *err)
{
	/* O_NONBLOCK, so that a FIFO is refused rather than waited for. */
	const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
	_cleanup_close_ int fd = open(path, flags);
	int code = -errno;

	const char *folders = code == -ENOENT && !strchr(path, '/') ? getenv("PATH") : NULL;
	while (fd < 0 && !text_is_empty(folders)) {
		char candidate[PATH_MAX];
		size_t length = strcspn(folders, ":");
		snprintf(candidate, sizeof(candidate), "%.*s/%s", (int)length, folders, path);
		fd = open(candidate, flags);
		folders += length + (folders[length] == ':');
	}
	if (fd < 0)
		return error_set(err, code, "opening %s", path);

	struct stat status;
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_say(err, -ENOEXEC, "%s is not a regular file", path);
	return take_fd(fd);
}

/* Returns the descriptor. */
static int open_one(char **text, struct error *err)
{
	struct probe_definition probe;
	int r = probe_definition_parse(PROBE_USER, *text, &probe, err);
	if (r < 0)
		return r;

	uint64_t offset = probe.offset;
	_cleanup_close_ int fd = r = open_binary(probe.path, err);
	if (r >= 0 && probe.symbol[0])
		r = resolve(fd, &probe, &offset, err);
	if (r < 0)
		return error_prefix(err, r, "--uprobe '%.200s'", *text);

	char *rewritten;
	if (asprintf(&rewritten, "%s=%s:0x%" PRIx64 "%s%s%s", probe.name, probe.path, offset,
		     probe.is_return ? "%return" : "", probe.arguments[0] ? " " : "",
		     probe.arguments) < 0)
		return error_no_memory(err);
	free(*text);
	*text = rewritten;
	return take_fd(fd);
}

int uprobe_binaries_open(struct uprobe_binaries *binaries, Tracedd__SessionSpec *spec,
			 struct error *err)
{
	if (spec->n_uprobes > SESSION_UPROBES_MAX)
		return error_say(err, -E2BIG, "a session takes at most %d uprobes",
				 SESSION_UPROBES_MAX);

	for (size_t i = 0; i < spec->n_uprobes; i++) {
		int fd = open_one(&spec->uprobes[i], err);
		if (fd < 0)
			return fd;
		binaries->fds[binaries->n_fds++] = fd;
	}
	return 0;
}

void uprobe_binaries_deinit(struct uprobe_binaries *binaries)
{
	while (binaries->n_fds > 0)
		closep(&binaries->fds[--binaries->n_fds]);
}
