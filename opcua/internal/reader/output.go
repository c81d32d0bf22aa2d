package reader

// Release ends the last result's validity, so that an idle decoder holds no large message.
func (d *Decoder) Release() {
	if d.ctx == nil {
		return
	}
	d.emptyResult()
	d.input, d.ctx, d.typesErr, d.skip, d.onPart, d.partErr = input{}, nil, nil, 0, nil, nil
	d.result = Notification{Values: d.result.Values, Events: d.result.Events}
	d.paths.trim()
	clear(d.structures)
}

func (d *Decoder) emptyResult() {
	d.result.Values, d.result.Events = reuse(d.result.Values, 1<<13), reuse(d.result.Events, 1<<10)
	d.out, d.quoted, d.fields, d.spent, d.invalid = reuseBytes(d.out), reuseBytes(d.quoted), reuse(d.fields, 1<<13), 0, nil
}

func reuseBytes(buffer []byte) []byte {
	if cap(buffer) > 2*chunkSize {
		return nil
	}
	return buffer[:0]
}

// reuse empties a buffer, or lets it go if one large message has left it far too big.
func reuse[T any](buffer []T, ordinary int) []T {
	if cap(buffer) > ordinary && len(buffer) < cap(buffer)/8 {
		return nil
	}
	clear(buffer) // what is left would keep old messages alive
	return buffer[:0]
}

// beginValue returns where the value's JSON will start.
func (d *Decoder) beginValue() int {
	if len(d.out) > chunkSize*3/4 { // growing it would copy the earlier values, which keep each old array alive
		d.spent += len(d.out)
		d.out = make([]byte, 0, chunkSize)
	}
	d.limit, d.depth, d.valueErr, d.shape = min(d.size()+MaxValueSize, MaxMessageSize), 0, nil, 0
	return len(d.out)
}

// endValue reports whether the value was decoded, and discards its JSON if not.
func (d *Decoder) endValue(mark int) bool {
	if d.err == nil && d.fits(0) {
		return true
	}
	if d.result.Cause == nil {
		d.failValue(d.err)
		d.result.Cause = d.valueErr
	}
	d.discard(mark)
	return false
}

// discard drops the JSON since mark. It still counts against the limits, since it took time to make.
func (d *Decoder) discard(mark int) {
	d.spent += len(d.out) - mark
	d.out = d.out[:mark]
}

// failValue gives up the present value, but not the position.
func (d *Decoder) failValue(err error) {
	if d.valueErr == nil {
		d.valueErr = err
	}
}

// fits reports whether the value is still wanted with n more bytes, and spoils it if not.
func (d *Decoder) fits(n int) bool {
	if n > d.limit-d.size() {
		d.failValue(errLarge)
	}
	return d.valueErr == nil
}

func (d *Decoder) json(mark int) []byte { return d.out[mark:len(d.out):len(d.out)] }

// descend must be paired with d.depth--, whatever it returns.
func (d *Decoder) descend() bool {
	if d.depth++; d.depth > MaxDepth {
		d.fail(errDeep)
	}
	return d.err == nil
}
