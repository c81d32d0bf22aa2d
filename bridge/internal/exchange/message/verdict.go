package message

import "cmp"

// Declines reports whether a reply's approved says no.
func (o Object) Declines() bool {
	approved := o.Get(Approved)
	return string(approved) == "false" || string(approved) == "0"
}

// Approval returns what a reply's approved says, or nil if that is neither a yes nor a no.
func (o Object) Approval() *bool {
	if approved := string(o.Get(Approved)); o.Declines() || approved == "true" || approved == "1" {
		return new(!o.Declines())
	}
	return nil
}

// Refuses reports whether a reply is no answer.
func (o Object) Refuses() bool {
	flag := o.Get(Refused)
	return flag != nil && string(flag) != "false"
}

// Why returns the reason that an object gives, under one of the names that are usual, or "".
func (o Object) Why() string {
	return cmp.Or(Text(o.Get(Reason)), Text(o.Get(Error)), Text(o.Get("message")), Text(o.Get("detail")))
}
