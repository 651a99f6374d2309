"""A loop that lies wholly within the controls, so that python-control can have the same one."""

import control

DT = 1 / 120
CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}


def loop(kp, ki):
    """A PI controller around 1/(s/2 + 1)(s/5 + 1)(s/20 + 1). t/a is the command, t/b a load."""
    return f"""
    <summer name="t/error"><input>t/a</input><input>-t/y</input></summer>
    <pid name="t/pi"><input>t/error</input><kp>{kp}</kp><ki type="trap">{ki}</ki>
      <clipto><min>-1e4</min><max>1e4</max></clipto></pid>
    <summer name="t/u"><input>t/pi</input><input>t/b</input></summer>
    <lag_filter name="t/fast"><input>t/u</input><c1>20</c1></lag_filter>
    <lag_filter name="t/mid"><input>t/fast</input><c1>5</c1></lag_filter>
    <lag_filter name="t/y"><input>t/mid</input><c1>2</c1></lag_filter>
    <pure_gain name="t/unused"><input>t/y</input><gain>3</gain></pure_gain>"""


def open_loop(kp, ki):
    """Tustin's rule lags nothing; reading t/y before it is written lags one frame."""
    s, (top, bottom) = control.tf("s"), control.pade(DT, 3)
    return (kp + ki / s) / ((s / 2 + 1) * (s / 5 + 1) * (s / 20 + 1)) * control.tf(top, bottom)
