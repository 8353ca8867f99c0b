/* Misuses the endpoint as fast as it can, until it is killed: noise, nonsense and endless spans. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

static size_t put_line(char *at, size_t room, unsigned long round)
{
	static const char *const kinds[] = { "instant ", "nonsense ", "begin " };
	unsigned long number = (unsigned long)random();
	int length = round % 4 == 3 ? snprintf(at, room, "start,id=%lu ", number)
				    : snprintf(at, room, "%s", kinds[round % 4]);
	for (int i = 0; i < 40; i++)
		at[length++] = (char)(' ' + random() % 224);
	at[length++] = '\n';
	return (size_t)length;
}

int main(void)
{
	struct sockaddr_un address = { AF_UNIX, "/run/tracedd/spans.sock" };
	int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
	for (unsigned long round = 0;; round++) {
		char lines[4096];
		size_t size = 0;
		do
			size += put_line(lines + size, sizeof(lines) - size, round);
		while (round / 4096 % 2 && size < sizeof(lines) - 100);
		sendto(fd, lines, size, MSG_DONTWAIT, (struct sockaddr *)&address, sizeof(address));
	}
}
