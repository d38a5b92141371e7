package fileconfig

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// writers knows whether a program is in the middle of writing the file, however
// long it pauses, as in "curl URL > file". If the kernel has no inotify instance
// to spare, its calls fail and it knows of none.
type writers struct {
	fd, watch int
	closed    bool // a writer has closed it, and nobody has opened it since
	writing   bool
}

func watchWriters() *writers {
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	return &writers{fd: fd, watch: -1}
}

func (w *writers) busy(path string) bool {
	watch, _ := unix.InotifyAddWatch(w.fd, path, unix.IN_OPEN|unix.IN_MODIFY|unix.IN_CLOSE_WRITE)
	if watch != w.watch { // another file has the name now
		_, _ = unix.InotifyRmWatch(w.fd, uint32(w.watch))
		w.watch, w.closed, w.writing = watch, false, false
	}
	for {
		var raw [unix.SizeofInotifyEvent]byte // the events of a file carry no name
		n, _ := unix.Read(w.fd, raw[:])
		if n != len(raw) {
			return w.writing
		}
		from, mask := int32(binary.NativeEndian.Uint32(raw[:])), binary.NativeEndian.Uint32(raw[4:])
		switch {
		case int(from) != w.watch && mask&unix.IN_Q_OVERFLOW == 0:
		case mask&unix.IN_OPEN != 0:
			w.closed = false
		case mask&unix.IN_MODIFY != 0: // also sent for a new modification time
			w.writing = !w.closed
		default:
			w.closed, w.writing = mask&unix.IN_CLOSE_WRITE != 0, false
		}
	}
}

func (w *writers) close() { _ = unix.Close(w.fd) }
