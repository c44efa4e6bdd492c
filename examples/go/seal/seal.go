// Package seal encrypts data as docs/sealing.md describes, so that Temporal never records it in plain text.
package seal

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// Key is one of the keys in MILLWRIGHT_SEAL_KEYS.
type Key []byte

// FirstKey returns the key that seals, given the value of MILLWRIGHT_SEAL_KEYS.
func FirstKey(keys string) (Key, error) {
	first, _, _ := strings.Cut(keys, ",")
	key, err := base64.RawURLEncoding.DecodeString(strings.Trim(first, " ="))
	if err != nil || len(key) != 32 {
		return nil, errors.New("MILLWRIGHT_SEAL_KEYS must begin with a key from `millwright keygen`")
	}
	return key, nil
}

// ID tells a worker which of its keys to use. It is not secret.
func (key Key) ID() string {
	digest := sha256.Sum256(key)
	return hex.EncodeToString(digest[:8])
}

// Seal gzips the data, and encrypts the result as a compact JWE.
func (key Key) Seal(data []byte) (string, error) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if _, err := zipper.Write(data); err != nil {
		return "", err
	}
	if err := zipper.Close(); err != nil {
		return "", err
	}
	recipient := jose.Recipient{Algorithm: jose.DIRECT, Key: []byte(key), KeyID: key.ID()}
	encrypter, err := jose.NewEncrypter(jose.A256GCM, recipient, nil)
	if err != nil {
		return "", err
	}
	encrypted, err := encrypter.Encrypt(zipped.Bytes())
	if err != nil {
		return "", err
	}
	return encrypted.CompactSerialize()
}

// Open reads what this key has sealed, such as a kubeconfig from a worker.
func (key Key) Open(sealed string) ([]byte, error) {
	encrypted, err := jose.ParseEncryptedCompact(sealed, []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil {
		return nil, err
	}
	zipped, err := encrypted.Decrypt([]byte(key))
	if err != nil {
		return nil, err
	}
	unzipper, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipper)
}
