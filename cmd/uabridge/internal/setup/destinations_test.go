package setup

import (
	"fmt"
	"testing"

	"github.com/uabridge/uabridge/bridge/config"
)

func TestEachBrokerBecomesADestinationOfItsKind(t *testing.T) {
	for want, o := range map[string]Options{
		"uns ":                        {Brokers: []string{"umh:9092"}},
		"uns mqtt:plant mqtt:plant2 ": {Brokers: []string{"mqtt://a", "umh:9092", "mqtts://b"}},
		"sparkplug:scadagnh ":         {Brokers: []string{"mqtt://a"}, Sparkplug: "g/n", PrimaryHost: "h"},
	} {
		o.DataDir, o.Connection.Endpoint = "data", "plc"
		cfg, err := config.Parse("u.yaml", (&setup{Options: o}).render("", true))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, d := range cfg.Destinations() {
			got += fmt.Sprint(d.Reader(), d.Group, d.Node, d.PrimaryHost, " ")
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
