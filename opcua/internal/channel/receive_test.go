package channel

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/gopcua/opcua/ua"
)

const testPolicy = ua.SecurityPolicyURIBasic256Sha256

// ends returns a receiver, still without input, and the speaker that it understands.
func ends(policy string, encrypt bool) (*receiver, *speaker) {
	client, server := sealers(policy, encrypt)
	none, _ := sealers(ua.SecurityPolicyURINone, false)
	return &receiver{
		policy:     ua.SecurityPolicyURINone,
		asymmetric: none,
		tokens:     []*token{{sealer: client, channelID: testChannelID, id: 1}},
	}, &speaker{sealer: server, token: 1}
}

// drain returns the messages before the stream's first error, and that error.
func drain(r *receiver, chunks ...[]byte) (messages []message, err error) {
	r.in = bytes.NewReader(slices.Concat(chunks...))
	for {
		m, err := r.next()
		if err != nil {
			return messages, err
		}
		messages = append(messages, m)
	}
}

func TestEveryChangedByteOfASecuredChunkIsNoticed(t *testing.T) {
	for _, encrypt := range []bool{false, true} {
		r, s := ends(testPolicy, encrypt)
		chunk := s.chunk('F', 1, goodBody())
		if messages, _ := drain(r, chunk); len(messages) != 1 || !bytes.Equal(messages[0].Body, goodBody()) {
			t.Fatalf("unchanged: %v", messages)
		}
		for i := range chunk {
			r, _ := ends(testPolicy, encrypt)
			forged := slices.Clone(chunk)
			forged[i] ^= 1
			if messages, _ := drain(r, forged); len(messages) > 0 {
				t.Fatalf("byte %d was changed unnoticed (encrypted: %t)", i, encrypt)
			}
		}
	}
}

func TestSequenceNumbers(t *testing.T) {
	for name, c := range map[string]struct {
		first, second uint32
		ok            bool
	}{
		"next":            {5, 6, true},
		"replayed":        {5, 5, false},
		"one removed":     {5, 7, false},
		"wraps to zero":   {math.MaxUint32, 0, true},
		"wraps early":     {math.MaxUint32 - 1023, 1, true},
		"wraps too early": {math.MaxUint32 - 1024, 1, false},
		"wraps too far":   {math.MaxUint32, 1024, false},
	} {
		r, s := ends(testPolicy, true)
		s.sequence = c.first - 1
		first := s.chunk('F', 1, goodBody())
		s.sequence = c.second - 1
		if messages, err := drain(r, first, s.chunk('F', 2, goodBody())); (len(messages) == 2) != c.ok {
			t.Errorf("%s: %d messages, then %v", name, len(messages), err)
		}
	}
}

func TestResponsePastTheLimitsCostsOnlyItsRequest(t *testing.T) {
	for size, count := range map[int]int{60000: MaxMessageSize/60000 + 1, 1: MaxMessageSize / smallChunk} {
		r, s := ends(ua.SecurityPolicyURINone, false)
		var chunks [][]byte
		for range count {
			chunks = append(chunks, s.chunk('C', 1, make([]byte, size)))
		}
		messages, _ := drain(r, append(chunks, s.chunk('F', 1, nil), s.chunk('F', 2, goodBody()))...)
		if len(messages) != 2 || !errors.Is(messages[0].Err, ua.StatusBadResponseTooLarge) || messages[1].Err != nil {
			t.Errorf("%d chunks of %d bytes gave %d messages", count, size, len(messages))
		}
	}
}

func TestSecuredChannelTakesNoTokenInTheClear(t *testing.T) {
	r, s := ends(testPolicy, true)
	r.policy = testPolicy
	if messages, err := drain(r, s.open(1, goodBody())); len(messages) > 0 || errors.Is(err, ErrDropped) {
		t.Fatalf("%v, then %v", messages, err)
	}
}

func TestFullChunkFitsTheBuffer(t *testing.T) {
	client, _ := sealers(testPolicy, true)
	for size := 8192; size < 8192+32; size++ {
		chunk := make([]byte, symmetricHeaderSize+client.room(size, symmetricHeaderSize))
		if got := len(must(client.seal(chunk, symmetricHeaderSize))); got > size || got <= size-16 {
			t.Fatalf("a full chunk has %d bytes for a buffer of %d", got, size)
		}
	}
}

func TestPaddingFollowsTheSizeOfTheReceiversKey(t *testing.T) {
	small, large := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 3072))
	for _, policy := range []string{testPolicy, ua.SecurityPolicyURIAes256Sha256RsaPss} {
		for _, keys := range [][2]*rsa.PrivateKey{{small, large}, {large, small}} {
			from := sealer{must(Asymmetric(policy, keys[0], &keys[1].PublicKey)), true}
			to := sealer{must(Asymmetric(policy, keys[1], &keys[0].PublicKey)), true}
			// A full chunk has no padding, and one byte more has the most: above 255 for the large key.
			full := from.room(2048, 12)
			for _, size := range []int{full - 1, full, full + 1} {
				content := bytes.Repeat([]byte{0xab}, size)
				sealed := must(from.seal(append(make([]byte, 12), content...), 12))
				if (len(sealed)-12)%keys[1].Size() != 0 || (len(sealed) > 2048) != (size > full) {
					t.Fatalf("%s: %d bytes became %d", policy, size, len(sealed))
				}
				if got, err := to.open(sealed, 12); err != nil || !bytes.Equal(got, content) {
					t.Fatalf("%s: %d bytes came back as %d: %v", policy, size, len(got), err)
				}
			}
		}
	}
}

// FuzzReceiver reads its input twice: as a stream of chunks, and as the plain text of one chunk that
// is then properly signed and encrypted, since no mutation gets past a signature.
func FuzzReceiver(f *testing.F) {
	modes := []struct {
		policy  string
		encrypt bool
	}{{ua.SecurityPolicyURINone, false}, {testPolicy, false}, {testPolicy, true}}
	for i, mode := range modes {
		_, s := ends(mode.policy, mode.encrypt)
		body := goodBody()
		f.Add(uint8(i), slices.Concat(
			s.chunk('F', 1, body),
			s.chunk('C', 2, body[:10]), s.chunk('F', 2, body[10:]),
			s.chunk('C', 3, body), s.chunk('A', 3, reason(ua.StatusBadResponseTooLarge, "why")),
			s.open(4, responseBody(&ua.ServiceFault{}, ua.StatusBadTimeout)),
			frame("ERRF", reason(ua.StatusBadShutdown, "bye")),
		))
		f.Add(uint8(i), slices.Concat(words(1, 1), body, bytes.Repeat([]byte{3}, 4)))
	}
	f.Fuzz(func(t *testing.T, choice uint8, data []byte) {
		mode := modes[int(choice)%len(modes)]
		_, s := ends(mode.policy, mode.encrypt)
		for _, stream := range [][]byte{data, signedAsIs(s, data)} {
			r, _ := ends(mode.policy, mode.encrypt)
			messages, _ := drain(r, stream)
			for _, m := range messages {
				if (m.Err == nil) == (m.Body == nil) || len(m.Body) > len(stream) {
					t.Fatalf("a reply of %d bytes with the error %v", len(m.Body), m.Err)
				}
			}
		}
	})
}

// signedAsIs seals content that brings its own padding, right or wrong.
func signedAsIs(s *speaker, content []byte) []byte {
	header := (&token{channelID: testChannelID, id: 1}).envelope("MSG").header
	if s.encrypt {
		content = content[:len(content)&^15]
	}
	chunk := must(sealer{cipher: s.cipher}.seal(slices.Concat(header, content), len(header)))
	if !s.encrypt {
		return chunk
	}
	return slices.Concat(chunk[:len(header)], must(s.cipher.Encrypt(chunk[len(header):])))
}

// BenchmarkReceive reads a notification of 1,000 values, about 30 kB.
func BenchmarkReceive(b *testing.B) {
	for name, policy := range map[string]string{"none": ua.SecurityPolicyURINone, "encrypted": testPolicy} {
		b.Run(name, func(b *testing.B) {
			r, s := ends(policy, policy == testPolicy)
			chunk, in := s.chunk('F', 1, append(goodBody(), make([]byte, 30000)...)), new(bytes.Reader)
			r.in = in
			b.SetBytes(int64(len(chunk)))
			b.ReportAllocs()
			for b.Loop() {
				in.Reset(chunk)
				r.started = false
				must(r.next())
			}
		})
	}
}
