/* Preloaded, this lets $WRITES_LEFT writes and flushes of files succeed. At the next, the disk is
   full or, if $KILLS is set, the process is killed with half of its bytes written. */

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_due(int file) {
  static int count = 0;
  struct stat status;
  return fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
         count++ >= atoi(getenv("WRITES_LEFT"));
}

static int mishap(void) {
  if (getenv("KILLS") != NULL) raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

ssize_t write(int file, const void* bytes, size_t count) {
  if (!is_due(file)) return syscall(SYS_write, file, bytes, count);
  syscall(SYS_write, file, bytes, count / 2);
  return mishap();
}

int fsync(int file) { return is_due(file) ? mishap() : 0; }
