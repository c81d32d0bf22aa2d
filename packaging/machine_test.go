//go:build packages && boot

package packaging_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	// outside is the only address that answers in the guest's network, and only on the ports of a machine's forwards.
	outside       = "10.0.2.100"
	outsidePlant  = outside + ":4840"
	outsideBroker = outside + ":9092"
	outsideShell  = outside + ":23"

	emulatedPatience = 10 * time.Minute
)

var boards = map[string]struct{ qemu, console string }{
	"amd64": {"qemu-system-x86_64 -machine q35,smm=off,sata=off,smbus=off", "ttyS0"},
	"arm64": {"qemu-system-aarch64 -machine virt -cpu cortex-a53", "ttyAMA0"},
}

// A machine is Debian under qemu, with a root shell. Killing qemu loses what the guest hasn't
// written to its disk, and tears no write.
type machine struct {
	t             *testing.T
	arch          string
	disk, console string
	forwards      map[string]string // the guest's view of an address, to the real one
	qemu          *exec.Cmd
	shell         net.Conn
	answers       *bufio.Reader
}

// newMachine makes a disk that has the deb in its root.
func newMachine(t *testing.T, arch string, r *rig) *machine {
	dir := t.TempDir()
	m := &machine{
		t: t, arch: arch, disk: filepath.Join(dir, "disk"), console: filepath.Join(dir, "console"),
		forwards: map[string]string{outsidePlant: r.server.Addr(), outsideBroker: r.uplink.Addr()},
	}
	run(t, "mkfs.ext4", "-q", "-b", "4096", "-d", m.debian("root"), m.disk, "2G")
	run(t, "debugfs", "-w", "-R", "write "+only(t, dist, "*_"+arch+".deb")+" uabridge.deb", m.disk)
	t.Cleanup(func() {
		m.kill()
		if t.Failed() {
			lines := strings.Split(read(t, m.console), "\n")
			t.Logf("the end of the console:\n%s", strings.Join(lines[max(0, len(lines)-300):], "\n"))
		}
	})
	return m
}

func (m *machine) debian(name string) string {
	return filepath.Join("../.tools", "debian-"+m.arch, name)
}

// boot returns once the shell answers, at about the time that systemd starts the enabled services.
func (m *machine) boot(kernelOptions ...string) {
	m.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(m.t, err)
	defer func() { _ = listener.Close() }()
	m.forwards[outsideShell] = listener.Addr().String()
	network := "user,id=net,restrict=on,ipv6=off"
	for seen, real := range m.forwards {
		network += fmt.Sprintf(",guestfwd=tcp:%s-cmd:nc -q 0 %s", seen, strings.Replace(real, ":", " ", 1))
	}
	board := boards[m.arch]
	kernelOptions = append(kernelOptions, "console="+board.console,
		"root=/dev/nvme0n1 rootwait rw init=/lib/systemd/systemd quiet mitigations=off cryptomgr.notests audit=0 lsm=capability",
		"systemd.unit=multi-user.target systemd.journald.forward_to_console=1")
	args := append(strings.Fields(board.qemu+" -accel tcg -m 512 -nodefaults -display none -no-reboot"),
		"-kernel", m.debian("kernel"), "-append", strings.Join(kernelOptions, " "),
		"-chardev", "file,id=console,append=on,path="+m.console, "-serial", "chardev:console",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+m.disk, "-device", "nvme,serial=1,drive=disk",
		"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=")
	m.qemu = exec.Command(args[0], args[1:]...)
	m.qemu.Stderr, m.qemu.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(m.t, m.qemu.Start())

	must(m.t, listener.SetDeadline(time.Now().Add(emulatedPatience)))
	m.shell, err = listener.Accept()
	must(m.t, err)
	m.answers = bufio.NewReader(m.shell)
}

// kill cuts the power.
func (m *machine) kill() {
	if m.qemu != nil && m.qemu.Process != nil {
		_ = m.qemu.Process.Kill()
		_ = m.qemu.Wait()
	}
	if m.shell != nil {
		_ = m.shell.Close()
	}
}

// run returns a script's output, and fails the test if one of its commands fails.
func (m *machine) run(script string) string {
	m.t.Helper()
	must(m.t, m.shell.SetDeadline(time.Now().Add(emulatedPatience)))
	_, err := fmt.Fprintf(m.shell, "(set -e\n%s\n) </dev/null 2>&1; printf '\\0%%d\\n' $?\n", script)
	must(m.t, err)
	output, err := m.answers.ReadString(0)
	must(m.t, err)
	status, err := m.answers.ReadString('\n')
	must(m.t, err)
	if output = strings.TrimSpace(strings.TrimSuffix(output, "\x00")); status != "0\n" {
		m.t.Fatalf("%s: status %s%s", script, status, output)
	}
	return output
}

func (m *machine) property(name string) string {
	m.t.Helper()
	return m.run("systemctl show uabridge --value --property " + name)
}

func (m *machine) await(what string, holds func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(emulatedPatience); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("waited %s in vain for this: %s", emulatedPatience, what)
		}
	}
}
