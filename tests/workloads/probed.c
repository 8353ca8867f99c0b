/* Makes three calls, with known arguments, for uprobes and kprobes to see. */
#include <string.h>
#include <unistd.h>

long weigh(const char *word, long times);

__attribute__((noipa)) long weigh(const char *word, long times)
{
	return (long)strlen(word) * times;
}

int main(void)
{
	char word[] = "absent";
	long total = 0;
	for (long times = 1; times <= 3; times++)
		total += weigh(word, times) + rmdir(word);
	return total == 33 ? 0 : 1;
}
