package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/uabridge/uabridge/opcua/term"
)

func (t *trustee) export(_ context.Context, args []string) error {
	own, err := t.store.Own()
	if err != nil {
		return err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.DER})
	if len(args) > 0 {
		data := own.DER
		if strings.EqualFold(filepath.Ext(args[0]), ".pem") {
			data = text
		}
		if err := writeUnlessDifferent(args[0], data); err != nil {
			return err
		}
	}
	switch {
	case t.json:
		return t.printJSON(map[string]any{"own": own, "pem": string(text)})
	case len(args) == 0:
		_, err = t.stdout.Write(text)
	default:
		_, err = fmt.Fprintf(t.stdout, "Wrote %s (%s, SHA-1 %s). Add it to the server's trusted clients.\n",
			term.Safe(args[0]), own.Name, own.SHA1)
	}
	return err
}

// writeUnlessDifferent leaves a file with other content alone: it may hold a key.
func writeUnlessDifferent(path string, data []byte) error {
	old, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return os.WriteFile(path, data, 0o644)
	case err == nil && !bytes.Equal(old, data):
		return fmt.Errorf("%s exists and holds something else. Choose another name, or delete it", path)
	}
	return err
}
