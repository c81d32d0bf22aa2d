//go:build !unix

package channel

import "os"

func mapFile(file *os.File, size int) ([]byte, error) {
	body := make([]byte, size)
	_, err := file.ReadAt(body, 0)
	return body, err
}

func forget([]byte) {}
func unmap([]byte)  {}
