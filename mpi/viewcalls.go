package mpi

// SendView is Send of a view.
func SendView[T any](c *Comm, v View[T], to, tag int) error {
	return send(c, &call{name: "SendView", peer: to, tag: tag, direction: outward}, v, false)
}

// SsendView is Ssend of a view.
func SsendView[T any](c *Comm, v View[T], to, tag int) error {
	return send(c, &call{name: "SsendView", peer: to, tag: tag, direction: outward}, v, true)
}

// RecvView is Recv into a view. The elements between its own are not touched.
func RecvView[T any](c *Comm, v View[T], from, tag int) (Status, error) {
	return recv(c, &call{name: "RecvView", peer: from, tag: tag}, v)
}

// SendrecvView is Sendrecv of views. They may lie in one slice, but must not share an element.
func SendrecvView[T any](c *Comm, send View[T], to, sendTag int, recv View[T], from, recvTag int) (Status, error) {
	return sendrecv(c, "SendrecvView", send, to, sendTag, recv, from, recvTag)
}

// IsendView is Isend of a view.
func IsendView[T any](c *Comm, v View[T], to, tag int) Request {
	return isend(c, &call{name: "IsendView", peer: to, tag: tag, direction: outward}, v, false)
}

// IssendView is Issend of a view.
func IssendView[T any](c *Comm, v View[T], to, tag int) Request {
	return isend(c, &call{name: "IssendView", peer: to, tag: tag, direction: outward}, v, true)
}

// IrecvView is Irecv into a view.
func IrecvView[T any](c *Comm, v View[T], from, tag int) Request {
	return irecv(c, &call{name: "IrecvView", peer: from, tag: tag}, v)
}

// SendInitView is SendInit of a view.
func SendInitView[T any](c *Comm, v View[T], to, tag int) Request {
	return persist(c, &call{name: "SendInitView", peer: to, tag: tag, direction: outward}, v)
}

// RecvInitView is RecvInit into a view.
func RecvInitView[T any](c *Comm, v View[T], from, tag int) Request {
	return persist(c, &call{name: "RecvInitView", peer: from, tag: tag}, v)
}
