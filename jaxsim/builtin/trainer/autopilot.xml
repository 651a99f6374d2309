<?xml version="1.0"?>
<!-- Altitude, heading and airspeed hold. The gains are a conservative first guess: tune them. -->
<autopilot name="autopilot">
  <property> ap/altitude_hold </property>
  <property> ap/altitude_setpoint </property> <!-- ft -->
  <property> ap/heading_hold </property>
  <property> ap/heading_setpoint </property> <!-- degrees -->
  <property> ap/airspeed_hold </property>
  <property> ap/airspeed_setpoint </property> <!-- calibrated knots -->

  <channel name="altitude" execute="ap/altitude_hold">
    <summer name="ap/altitude-error">
      <input> ap/altitude_setpoint </input>
      <input> -position/h-sl-ft </input>
    </summer>
    <pure_gain name="ap/climb-demand">
      <input> ap/altitude-error </input>
      <gain> 0.15 </gain>
      <clipto> <min> -12 </min> <max> 10 </max> </clipto>
    </pure_gain>
    <lag_filter name="ap/smooth-climb-demand">
      <input> ap/climb-demand </input>
      <c1> 1 </c1>
    </lag_filter>
    <summer name="ap/climb-excess">
      <input> velocities/h-dot-fps </input>
      <input> -ap/smooth-climb-demand </input>
    </summer>
    <pid name="ap/climb-pid">
      <input> ap/climb-excess </input>
      <kp> 0.0006 </kp>
      <ki> 0.00005 </ki>
      <kd> 0.0002 </kd>
      <clipto> <min> -0.5 </min> <max> 0.5 </max> </clipto>
      <output> ap/elevator_cmd </output>
    </pid>
  </channel>

  <channel name="heading" execute="ap/heading_hold">
    <summer name="ap/heading-error">
      <input> ap/heading_setpoint </input>
      <input> -attitude/psi-deg </input>
      <clipto type="cyclic"> <min> -180 </min> <max> 180 </max> </clipto>
    </summer>
    <pure_gain name="ap/bank-demand">
      <input> ap/heading-error </input>
      <gain> 0.02 </gain>
      <clipto> <min> -0.45 </min> <max> 0.45 </max> </clipto>
    </pure_gain>
    <lag_filter name="ap/smooth-bank-demand">
      <input> ap/bank-demand </input>
      <c1> 1.5 </c1>
    </lag_filter>
    <summer name="ap/bank-error">
      <input> ap/smooth-bank-demand </input>
      <input> -attitude/phi-rad </input>
    </summer>
    <pid name="ap/bank-pid">
      <input> ap/bank-error </input>
      <kp> 0.3 </kp>
      <ki> 0.02 </ki>
      <kd> 0.02 </kd>
      <clipto> <min> -0.6 </min> <max> 0.6 </max> </clipto>
      <output> ap/aileron_cmd </output>
    </pid>
  </channel>

  <channel name="airspeed" execute="ap/airspeed_hold">
    <summer name="ap/airspeed-error">
      <input> ap/airspeed_setpoint </input>
      <input> -velocities/vc-kts </input>
    </summer>
    <pid name="ap/airspeed-pid">
      <input> ap/airspeed-error </input>
      <kp> 0.03 </kp>
      <ki> 0.002 </ki>
      <output> ap/throttle_cmd </output>
    </pid>
  </channel>
</autopilot>
