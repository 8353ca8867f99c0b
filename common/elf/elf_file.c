#include "common/elf/elf_file.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/base/file.h"
#include "common/base/text.h"

int elf_file_open(const char *path, struct stat *ret_stat)
{
	_cleanup_close_ int handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0 || fstat(handle, ret_stat) < 0)
		return -errno;
	if (!S_ISREG(ret_stat->st_mode))
		return -ENOEXEC;

	int fd = handle_open(handle);
	return fd < 0 ? -errno : fd;
}

uint64_t elf_file_mtime_ns(const struct stat *status)
{
	return (uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec;
}

Elf *elf_file_map(int fd)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf && elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDREAD) == 0)
		return elf;
	elf_end(elf);
	return NULL;
}

int elf_file_open_vdso(void)
{
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	if (!image || image->e_ident[EI_CLASS] != ELFCLASS64)
		return -1;

	size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
	_cleanup_close_ int fd = memfd_create("vdso", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || fd_write_all(fd, image, size) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return -1;
	return take_fd(fd);
}

bool elf_file_address(Elf *elf, uint64_t offset, uint64_t *ret_address)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
			*ret_address = offset - segment.p_offset + segment.p_vaddr;
			return true;
		}
	}
	return false;
}

Elf_Scn *elf_file_section(Elf *elf, const char *name)
{
	size_t names;
	if (elf_getshdrstrndx(elf, &names) < 0)
		return NULL;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
			continue;
		const char *found = elf_strptr(elf, names, header.sh_name);
		if (found && text_equal(found, name))
			return section;
	}
	return NULL;
}
