#include "fs/keeper/protocol.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* A keeper that is stopped must not hold a node up for ever. */
enum { TIMEOUT_S = 10 };

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(KEEPER_FD_COUNT * sizeof(int))];
};

static int open_socket(int directory, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/" KEEPER_SOCKET,
             directory);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

static int fail(int fd)
{
    int error = errno;
    close(fd);
    return -error;
}

/* Whoever can connect gets the mount and all that is written to it, so only its owner may. */
int keeper_protocol_listen(int directory)
{
    struct sockaddr_un address;
    int fd = open_socket(directory, &address);
    if (fd < 0)
        return fd;
    unlinkat(directory, KEEPER_SOCKET, 0);
    mode_t usual = umask(S_IRWXG | S_IRWXO);
    int rc = bind(fd, (struct sockaddr *)&address, sizeof address);
    umask(usual);
    return rc < 0 || listen(fd, 4) < 0 ? fail(fd) : fd;
}

int keeper_protocol_connect(int directory)
{
    struct sockaddr_un address;
    int fd = open_socket(directory, &address);
    if (fd < 0)
        return fd;
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    struct ucred keeper;
    socklen_t size = sizeof keeper;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &keeper, &size) < 0)
        return fail(fd);
    if (keeper.uid == geteuid())
        return fd;
    close(fd);
    return -EACCES;
}

int keeper_protocol_send(int socket, const struct keeper_message *message, const int *fds,
                         size_t fd_count)
{
    assert(fd_count <= KEEPER_FD_COUNT);
    union control control = {0};
    struct iovec bytes = {(void *)message, sizeof *message};
    struct msghdr header = {.msg_iov = &bytes, .msg_iovlen = 1};
    if (fd_count > 0) {
        control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(fd_count * sizeof *fds),
                                          .cmsg_level = SOL_SOCKET,
                                          .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof *fds);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int keeper_protocol_receive(int socket, struct keeper_message *message,
                            int fds[static KEEPER_FD_COUNT])
{
    union control control = {0};
    struct iovec bytes = {message, sizeof *message};
    struct msghdr header = {.msg_iov = &bytes,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(KEEPER_FD_COUNT * sizeof *fds)};
    for (size_t i = 0; i < KEEPER_FD_COUNT; i++)
        fds[i] = -1;
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    if (size <= 0)
        return size == 0 || errno == ECONNRESET ? -EPIPE : -errno;
    if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    if (size != sizeof *message || header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        keeper_protocol_close(fds, KEEPER_FD_COUNT);
        return -EPROTO;
    }
    message->mount.point[sizeof message->mount.point - 1] = '\0';
    message->mount.options[sizeof message->mount.options - 1] = '\0';
    return 0;
}

void keeper_protocol_close(int *fds, size_t fd_count)
{
    for (size_t i = 0; i < fd_count; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
        fds[i] = -1;
    }
}
