// SPDX-License-Identifier: MIT
#include "service/control.h"

#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/limits.h"
#include "util/log.h"
#include "util/text.h"

#define PACKET_DATA (64 * KIB)
#define PACKET_SIZE (NAME_MAX + 1 + PACKET_DATA)

struct sockaddr_un control_address(int run_dir)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" CONTROL_SOCKET,
		 run_dir);
	return address;
}

static int send_packet(int fd, struct iovec *parts, size_t count)
{
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = count };

	if (TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) >= 0)
		return 0;
	if (errno == EAGAIN)
		return fail(ETIMEDOUT, "the other end of the control socket has stopped reading");
	return fail_errno("cannot write to the control socket: %m");
}

int control_send(int fd, json_t *message)
{
	CLEANUP(free) char *text = json_dumps(message, JSON_COMPACT);

	json_decref(message);
	return send_packet(fd, &(struct iovec){ text, strlen(text) }, 1);
}

void control_reply(int fd, int err, json_t *reply)
{
	CLEANUP(free) char *why = text_printable(failure());

	if (err < 0) {
		json_decref(reply);
		reply = json_pack("{ss}", "error", why);
	}
	control_send(fd, reply ?: json_object());
}

int control_parse(const char *bytes, size_t len, json_t **request, const char **command)
{
	if (len > LIMIT_REQUEST)
		return fail(E2BIG, "a request may have at most %d bytes", LIMIT_REQUEST);
	*request = json_loadb(bytes, len, 0, NULL);
	*command = json_get_text(*request, "command");
	return **command ? 0 : fail(EINVAL, "a request is a JSON object with a \"command\"");
}

static int parse_reply(const char *bytes, size_t len, json_t **reply)
{
	CLEANUP(json_decref) json_t *parsed = json_loadb(bytes, len, 0, NULL);

	if (!json_is_object(parsed))
		return fail(EPROTO,
			    "csmond sent something that is no reply; restart it after an upgrade");
	if (*json_get_text(parsed, "error"))
		return fail(EREMOTEIO, "%s", json_get_text(parsed, "error"));
	if (reply)
		*reply = TAKE(parsed);
	return 0;
}

int control_await(int fd, struct dir_writer *out, json_t **reply)
{
	CLEANUP(free) char *packet = xrealloc(NULL, 1, PACKET_SIZE);
	int err = 0;

	while (!err) {
		ssize_t len = TEMP_FAILURE_RETRY(recv(fd, packet, PACKET_SIZE, 0));
		const char *data = len > 0 ? memchr(packet, '\0', len) : NULL;

		/* A refusal that came before the request was read is queued behind a reset. */
		if (len < 0 && errno == ECONNRESET)
			continue;
		if (len < 0 && errno == EAGAIN)
			return fail(ETIMEDOUT,
				    "csmond does not answer; see `systemctl status csmond`");
		if (len <= 0)
			return fail(ECONNRESET, "csmond went away before it answered; see "
						"`systemctl status csmond`");
		if (!data || !out)
			return parse_reply(packet, len, reply);
		err = out->append(out, packet, data + 1, packet + len - (data + 1));
	}
	return err;
}

static int stream_append(struct dir_writer *out, const char *name, const void *bytes, size_t len)
{
	size_t done = 0;
	int err;

	do {
		struct iovec parts[] = {
			{ (void *)name, strlen(name) + 1 },
			{ (char *)bytes + done, MIN(len - done, PACKET_DATA) },
		};

		err = send_packet(container_of(out, struct control_stream, out)->fd, parts, 2);
		done += parts[1].iov_len;
	} while (!err && done < len);
	return err;
}

static bool stream_admits(struct dir_writer *out, struct readers readers)
{
	return readers_include_peer(readers, container_of(out, struct control_stream, out)->fd);
}

struct control_stream control_stream(int fd)
{
	return (struct control_stream){ { stream_append, .admits = stream_admits }, fd };
}
