package term

import "testing"

func TestControlCharactersBecomeEscapes(t *testing.T) {
	const text = "Kühlung 温度\x1b[2J\r\n\u202e"
	if got, want := Safe(text), `Kühlung 温度\x1b[2J\r\n\u202e`; got != want {
		t.Errorf("Safe gave %q, want %q", got, want)
	}
	if got, want := SafeLines(text), `Kühlung 温度\x1b[2J\r`+"\n"+`\u202e`; got != want {
		t.Errorf("SafeLines gave %q, want %q", got, want)
	}
}
