package channel

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uapolicy"
)

var errForged = errors.New("a chunk from the server failed its security checks")

// Cipher is one set of keys under a security policy.
type Cipher interface {
	Encrypt(plain []byte) ([]byte, error)
	Decrypt(encrypted []byte) ([]byte, error)
	Signature(message []byte) ([]byte, error)
	VerifySignature(message, signature []byte) error
	BlockSize() int
	PlaintextBlockSize() int
	SignatureLength() int
	RemoteSignatureLength() int
	NonceLength() int
	EncryptionURI() string
	SignatureURI() string
}

// Asymmetric returns a policy's RSA operations. A key that won't be used may be nil.
func Asymmetric(policy string, ours *rsa.PrivateKey, theirs *rsa.PublicKey) (Cipher, error) {
	cipher, err := uapolicy.Asymmetric(policy, ours, theirs)
	if err != nil {
		return nil, fmt.Errorf("a certificate's key doesn't suit the security policy: %w", err)
	}
	if policy == ua.SecurityPolicyURIAes256Sha256RsaPss {
		return fullBlocks{cipher, theirs}, nil
	}
	return cipher, nil
}

// fullBlocks corrects gopcua's RSA-OAEP with SHA-256, which leaves 64 bytes of each block unused.
// Part 6 lets a receiver count on whole blocks.
type fullBlocks struct {
	Cipher
	key *rsa.PublicKey
}

func (f fullBlocks) PlaintextBlockSize() int { return f.key.Size() - 2*sha256.Size - 2 }

func (f fullBlocks) Encrypt(plain []byte) ([]byte, error) {
	var out []byte
	for block := range slices.Chunk(plain, f.PlaintextBlockSize()) {
		encrypted, err := rsa.EncryptOAEP(sha256.New(), rand.Reader, f.key, block, nil)
		if err != nil {
			return nil, err
		}
		out = append(out, encrypted...)
	}
	return out, nil
}

// sealer protects chunks and checks them. A chunk is a header in the clear, then the sequence
// header and the body, padding if encrypted, and a signature over all of these.
type sealer struct {
	cipher  Cipher
	encrypt bool
}

// sizeBytes is how many bytes hold the padding's length. The second one is there when the key
// that encrypts is above 2048 bits; only RSA keys have signatures that long.
func sizeBytes(receiversSignature int) int {
	if receiversSignature > 2048/8 {
		return 2
	}
	return 1
}

// room is how many bytes fit behind the clear header, in a chunk of at most the given size.
func (s sealer) room(chunkSize, clearSize int) int {
	room := chunkSize - clearSize
	if s.encrypt {
		room = room/s.cipher.BlockSize()*s.cipher.PlaintextBlockSize() - sizeBytes(s.cipher.RemoteSignatureLength())
	}
	return room - s.cipher.SignatureLength()
}

// seal fills in a chunk's size, then pads, signs and encrypts it. It reuses the chunk's memory.
func (s sealer) seal(chunk []byte, clearSize int) ([]byte, error) {
	size := len(chunk) + s.cipher.SignatureLength()
	if s.encrypt {
		block, sizeBytes := s.cipher.PlaintextBlockSize(), sizeBytes(s.cipher.RemoteSignatureLength())
		unpadded := size - clearSize + sizeBytes
		padding := (block - unpadded%block) % block
		for range padding + 1 {
			chunk = append(chunk, byte(padding))
		}
		if sizeBytes == 2 {
			chunk = append(chunk, byte(padding>>8))
		}
		size = clearSize + (unpadded+padding)/block*s.cipher.BlockSize()
	}
	binary.LittleEndian.PutUint32(chunk[4:], uint32(size))
	signature, err := s.cipher.Signature(chunk)
	if err != nil {
		return nil, err
	}
	chunk = append(chunk, signature...)
	if !s.encrypt {
		return chunk, nil
	}
	encrypted, err := s.cipher.Encrypt(chunk[clearSize:])
	return append(chunk[:clearSize], encrypted...), err
}

// open undoes the peer's seal in place, and returns the sequence header and the body. Every
// failure looks the same, so that none tells an attacker about the plain text.
func (s sealer) open(chunk []byte, clearSize int) ([]byte, error) {
	if s.encrypt {
		plain, err := s.cipher.Decrypt(chunk[clearSize:])
		if err != nil {
			return nil, errForged
		}
		chunk = append(chunk[:clearSize], plain...)
	}
	end := len(chunk) - s.cipher.RemoteSignatureLength()
	if end < clearSize+sequenceHeaderSize || s.cipher.VerifySignature(chunk[:end], chunk[end:]) != nil {
		return nil, errForged
	}
	content := chunk[clearSize:end]
	if !s.encrypt {
		return content, nil
	}
	return unpad(content, sizeBytes(s.cipher.SignatureLength()))
}

func unpad(content []byte, sizeBytes int) ([]byte, error) {
	low := content[len(content)-sizeBytes]
	padding := int(low)
	if sizeBytes == 2 {
		padding |= int(content[len(content)-1]) << 8
	}
	end := len(content) - sizeBytes - padding
	if end < sequenceHeaderSize {
		return nil, errForged
	}
	for _, b := range content[end : end+padding] {
		if b != low {
			return nil, errForged
		}
	}
	return content[:end], nil
}
