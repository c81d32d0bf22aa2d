package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/setup"
	"github.com/uabridge/uabridge/opcua/term"
)

func init() { commands = append(commands, initCommand) }

func initCommand(app *app) *cobra.Command {
	var o setup.Options
	cmd := &cobra.Command{
		Use:   "init ENDPOINT",
		Short: "Write a working configuration for a server",
		Long: `Finds the server's security, walks through trust on both sides, logs in, offers the server's
folders, and writes a commented configuration to ./uabridge.yaml, or to the file that -c names.

On a terminal it asks for what the flags don't say. In a script it needs --location, --broker and
--folder or --machine, and for a secured server --fingerprint, --server-certificate or --ca-file.`,
		Example: `  uabridge init opc.tcp://plc1:4840
  sudo uabridge init plc1 -c /etc/uabridge/uabridge.yaml      for the packaged service
  uabridge init plc1 --location acme.cologne --broker umh:9092 --folder Motors --fingerprint 3F:A2:…:9C
  uabridge init plc1 --machine line1.press=Press1 --machine line2.press=Press2      twins, from one list`,
		Args: cobra.ExactArgs(1),
	}
	connect := addConnectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Path, o.PasswordFile = app.configPath, connect.passwordFile
		if o.Connection, err = connect.options(args[0]); err != nil {
			return err
		}
		written, err := setup.Run(cmd.Context(), o, app.prompt())
		if err == nil {
			app.printNextSteps(written)
		}
		return err
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Name, "name", "", "the source's `NAME`, the last level of its topics (default: from the host, or line1)")
	flags.StringVar(&o.Location, "location", "", "the `PLACE` in the namespace, such as acme.cologne.press")
	flags.StringSliceVar(&o.Brokers, "broker", nil, "a Kafka broker as `HOST:PORT`, or an MQTT broker as mqtt://HOST:PORT or mqtts://…; may be repeated")
	flags.StringVar(&o.Sparkplug, "sparkplug", "", "speak Sparkplug B to the MQTT broker, as the edge node `GROUP/NODE`")
	flags.StringVar(&o.PrimaryHost, "primary-host", "", "the `ID` of the Sparkplug host for which values wait")
	flags.StringArrayVar(&o.Folders, "folder", nil, "a `FOLDER` to forward: a path such as PLC_1/Motors, a node id, or all; may be repeated")
	flags.StringArrayVar(&o.Machines, "machine", nil, "a folder with a location of its own, as `LOCATION=FOLDER`; may be repeated")
	flags.StringVar(&o.DataDir, "data-dir", "", "the `DIR` for the spool and certificates (default: data beside the file; "+
		setup.ServiceDataDir+" for a file in "+setup.ServiceConfigDir+")")
	flags.StringVar(&o.Listen, "listen", "", "serve the status page at this loopback `ADDRESS`, as a second bridge on one computer must")
	flags.StringVar(&o.ServerCertificate, "server-certificate", "", "trust the server certificate in this `FILE`")
	flags.BoolVar(&o.Force, "force", false, "replace the file if it exists")
	cmd.MarkFlagsMutuallyExclusive("server-certificate", "fingerprint")
	return cmd
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

func (a *app) printNextSteps(written setup.Result) {
	flag := ""
	if plainWord.MatchString(a.configPath) {
		flag = " -c " + a.configPath
	} else if a.configPath != "" {
		flag = " -c '" + strings.ReplaceAll(a.configPath, "'", `'\''`) + "'"
	}
	run := "uabridge run" + flag
	if written.ForService {
		run = "systemctl enable --now uabridge"
	}
	fmt.Fprintf(a.stdout, "Wrote %s. Its topics start with %s. Next:\n", term.Safe(written.Path), written.TopicPrefix)
	steps := [][2]string{
		{"uabridge check" + flag, "try it, and see what the server guarantees"},
		{run, "forward the values"},
		{"uabridge tail" + flag, "watch them arrive"},
	}
	if written.OnlySparkplug {
		steps[2] = [2]string{"uabridge status" + flag, "see whether they arrive"}
	}
	for _, step := range steps {
		fmt.Fprintf(a.stdout, "  %-*s   # %s\n", max(len(steps[0][0]), len(run)), term.Safe(step[0]), step[1])
	}
}
