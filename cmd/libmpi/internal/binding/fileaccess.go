package binding

import "github.com/rankwire/rankwire/cmd/libmpi/internal/abi"

// The calls that read or write a file. Package gen makes both of each function here, as MPI_File_read_at and
// MPI_File_write_at of accessAt. A nonblocking one does its work before it returns, and so without the other ranks.

func access(d direction, f *file, b buffer) abi.Status        { return f.atOwn(d, alone, b) }
func accessAll(d direction, f *file, b buffer) abi.Status     { return f.atOwn(d, together, b) }
func accessShared(d direction, f *file, b buffer) abi.Status  { return f.atShared(d, b) }
func accessOrdered(d direction, f *file, b buffer) abi.Status { return f.inOrder(d, b) }

func accessAt(d direction, f *file, offset aint, b buffer) abi.Status {
	return f.at(d, alone, offset, b)
}

func accessAtAll(d direction, f *file, offset aint, b buffer) abi.Status {
	return f.at(d, together, offset, b)
}

func accessAllBegin(d direction, f *file, b buffer) {
	f.begin(func() abi.Status { return accessAll(d, f, b) })
}

func accessAtAllBegin(d direction, f *file, offset aint, b buffer) {
	f.begin(func() abi.Status { return accessAtAll(d, f, offset, b) })
}

func accessOrderedBegin(d direction, f *file, b buffer) {
	f.begin(func() abi.Status { return accessOrdered(d, f, b) })
}

func iaccess(d direction, f *file, b buffer) abi.Handle    { return f.endedRequest(access(d, f, b)) }
func iaccessAll(d direction, f *file, b buffer) abi.Handle { return iaccess(d, f, b) }

func iaccessShared(d direction, f *file, b buffer) abi.Handle {
	return f.endedRequest(accessShared(d, f, b))
}

func iaccessAt(d direction, f *file, offset aint, b buffer) abi.Handle {
	return f.endedRequest(accessAt(d, f, offset, b))
}

func iaccessAtAll(d direction, f *file, offset aint, b buffer) abi.Handle {
	return iaccessAt(d, f, offset, b)
}
