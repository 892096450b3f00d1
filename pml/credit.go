package pml

// Flow control for eager messages.
//
// Each peer has Config.Credit for good, and may borrow from Config.Loans: as much again
// as it connects, and more whenever it runs out. When too little is left to lend, the loans of
// peers that are quiet, or that have far more, are recalled. So the two bound all unmatched data.

// account is the credit between this rank and a peer.
type account struct {
	credit int // this rank may spend there
	mayOwe int // how much more of the peer's may come free before it is returned
	batch  int // what mayOwe started from

	loan      int    // to the peer
	seenSeq   uint64 // its recvSeq when a recall last passed it over
	recalled  bool
	borrowing bool // this rank's sends wait for the peer's answer
	backOff   int  // how many sends that are short of credit go without asking, after a refusal
	skips     int  // how many of them are left
}

const (
	// messageOverhead is about the size of an unexpected message without its data.
	messageOverhead = 256

	maxRecalls = 64 // for one request for a loan
	maxBackOff = 4096
)

func (p *peer) allowance() int { return p.e.cfg.Credit + p.loan }

func (p *peer) returnCredit() {
	if owed := p.batch - p.mayOwe; owed > 0 {
		p.send(control{kind: kindCredit, length: uint64(owed)})
	}
	p.batch = p.allowance() / 4
	p.mayOwe = p.batch
}

// lend returns how much of the amount could be lent. No peer gets more than half of all loans, unless its first one is.
func (p *peer) lend(amount int) int {
	t := &p.e.peers
	amount = min(amount, t.unlent, p.roomForLoans())
	t.unlent, p.loan = t.unlent-amount, p.loan+amount
	p.returnCredit()
	return amount
}

func (p *peer) roomForLoans() int { return max(p.e.cfg.Loans/2, p.e.cfg.Credit) - p.loan }

// borrow reports whether a send that is short of credit is to wait for a loan.
func (p *peer) borrow(charge int) bool {
	switch {
	case p.borrowing:
	case p.skips > 0:
		p.skips--
	default:
		p.borrowing = true
		p.send(control{kind: kindBorrow, length: uint64(charge)})
	}
	return p.borrowing
}

func (p *peer) onBorrow(charge int) {
	wanted := min(max(p.allowance(), charge), p.roomForLoans())
	lent := p.lend(wanted)
	p.send(control{kind: kindLoan, length: uint64(lent)})
	p.e.peers.recall(wanted-lent, p)
}

func (p *peer) onLoan(amount int) {
	if p.credit, p.borrowing = p.credit+amount, false; amount == 0 {
		p.backOff = min(max(2*p.backOff, 1), maxBackOff)
		p.skips = p.backOff
	} else {
		p.backOff = 0
	}
	p.flush()
}

// recall asks for loans back, so that the next request for one can be met.
func (t *peers) recall(amount int, needy *peer) {
	for visits, recalls := 0, 0; amount > 0 && visits < len(t.all) && recalls < maxRecalls; visits++ {
		t.nextRecall = (t.nextRecall + 1) % len(t.all)
		switch p := t.all[t.nextRecall]; {
		case p == needy || p.loan == 0 || p.recalled:
		case p.seenSeq != p.recvSeq && p.loan <= 2*needy.allowance():
			p.seenSeq = p.recvSeq
		default:
			part := min(p.loan, amount)
			p.recalled, amount, recalls = true, amount-part, recalls+1
			p.returnCredit()
			p.send(control{kind: kindRecall, length: uint64(part)})
		}
	}
}

func (p *peer) onRecall(amount int) {
	amount = min(amount, p.credit)
	p.credit -= amount
	p.send(control{kind: kindRefund, length: uint64(amount)})
}

func (p *peer) onRefund(amount int) bool {
	if amount > p.loan {
		return false
	}
	p.loan, p.recalled = p.loan-amount, false
	p.e.peers.unlent += amount
	p.returnCredit()
	return true
}
