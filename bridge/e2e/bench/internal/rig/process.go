package rig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A process ends with its rig, and fails the rig if it ends before.
type process struct {
	*exec.Cmd
	ended chan struct{}
}

func (r *Rig) spawn(cmd *exec.Cmd) *process {
	p := &process{cmd, make(chan struct{})}
	log, err := os.OpenFile(filepath.Join(r.dir, filepath.Base(cmd.Path)+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if !r.check(err) {
		return nil
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.Dir, cmd.Stderr = r.dir, log
	if !r.check(cmd.Start()) {
		return nil
	}
	go func() {
		defer close(p.ended)
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			text, _ := os.ReadFile(log.Name())
			r.check(fmt.Errorf("%s ended with %s:\n%s", cmd.Path, cmd.ProcessState, bytes.TrimSpace(text[max(0, len(text)-2000):])))
		}
	}()
	r.closers = append(r.closers, p.kill)
	return p
}

func (p *process) kill() {
	if p != nil {
		_ = p.Process.Kill() // it may be gone already
		<-p.ended
	}
}

// Usage is what a process has taken since its start, by the kernel's accounts.
type Usage struct {
	CPU            time.Duration // user and system, of all threads
	Resident, Peak float64       // bytes of memory
	Mapped         float64       // of those resident, the program's file, which the kernel can drop
	Written        float64       // bytes for the disk, in whole pages
	Read           float64       // bytes from files and sockets
	Files          int           // that are open
}

func (p *process) usage() (Usage, error) {
	if p == nil {
		return Usage{}, nil
	}
	proc, err := procfs.NewProc(p.Process.Pid)
	if err != nil {
		return Usage{}, err
	}
	// This is the id that clock_getcpuclockid gives. /proc counts only in ticks of 10 ms.
	var cpu unix.Timespec
	clockErr := unix.ClockGettime(int32(^proc.PID<<3|2), &cpu)
	status, statusErr := proc.NewStatus()
	io, ioErr := proc.IO()
	files, filesErr := proc.FileDescriptorsLen()
	return Usage{
		CPU: time.Duration(cpu.Nano()), Resident: float64(status.VmRSS), Peak: float64(status.VmHWM), Mapped: float64(status.RssFile),
		Written: float64(io.WriteBytes), Read: float64(io.RChar), Files: files,
	}, errors.Join(clockErr, statusErr, ioErr, filesErr)
}

// Usage returns that of the program's present process.
func (r *Rig) Usage() Usage {
	u, err := r.program.usage()
	r.check(err)
	return u
}

// Held returns the bytes in the files of the program's data folder. The spool's ballast counts as
// empty, as it holds no data.
func (r *Rig) Held() (total float64) {
	r.check(filepath.WalkDir(filepath.Join(r.dir, "data"), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "ballast" {
			return err
		}
		if info, err := entry.Info(); err == nil { // else it was just deleted
			total += float64(info.Size())
		}
		return nil
	}))
	return total
}
