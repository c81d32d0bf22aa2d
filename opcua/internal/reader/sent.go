package reader

// SentMS returns the time in a response's header, or 0 if it has none.
func SentMS(body []byte) int64 {
	in := input{data: body}
	in.nodeID()
	return unixMS(in.int64())
}
