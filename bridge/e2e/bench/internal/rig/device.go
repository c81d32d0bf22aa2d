package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func (r *Rig) mountDisk() {
	if !r.OwnDisk {
		return
	}
	image, data := filepath.Join(r.dir, "disk"), filepath.Join(r.dir, "data")
	// A lazy mkfs would leave the kernel to write its tables during the measurement.
	if r.check(os.Mkdir(data, 0o700)) &&
		r.check(execute("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "4G")) &&
		r.check(execute("mount", "-o", "loop", image, data)) {
		r.closers = append(r.closers, func() { r.check(execute("umount", data)) })
	}
}

func execute(program string, args ...string) error {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}

// DeviceWritten returns the bytes written so far to the block device under the data folder. Unlike
// Usage, it includes the file system's journal and metadata.
func (r *Rig) DeviceWritten() float64 {
	const sectorsWritten, sector = 6, 512
	var dir syscall.Stat_t
	r.check(syscall.Stat(filepath.Join(r.dir, "data"), &dir))
	device := uint64(dir.Dev) //nolint:unconvert // narrower on some architectures
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(device), unix.Minor(device)))
	if !r.check(err) {
		return 0
	}
	var sectors float64
	_, err = fmt.Sscan(string(bytes.Fields(text)[sectorsWritten]), &sectors)
	r.check(err)
	return sectors * sector
}
